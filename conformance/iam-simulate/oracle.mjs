// Asks the simulator about one generated case.

import { runSimulation } from '@cloud-copilot/iam-simulate'

/** A request and the policies that bear on it, in the simulator's terms. */
export function simulationOf({ principal, action, resource, context, ...policies }) {
  const { identity, boundary, session, trust, organization, endpoint } = policies
  const named = (policy, index) => ({ name: `policy-${index}`, policy })
  return {
    request: { principal, action, resource: { resource, accountId: '111122223333' }, contextVariables: context },
    identityPolicies: identity.map(named),
    permissionBoundaryPolicies: boundary ? [boundary].map(named) : undefined,
    sessionPolicy: session ?? undefined,
    resourcePolicy: trust ?? undefined,
    serviceControlPolicies: organization ? [{ orgIdentifier: 'r-root', policies: [organization].map(named) }] : [],
    resourceControlPolicies: [],
    vpcEndpointPolicies: endpoint ? [endpoint].map(named) : undefined
  }
}

/** The simulator's outcome, or a description of why it gave none that can be trusted. */
export async function simulate(testCase) {
  const response = await runSimulation(simulationOf(testCase), {})
  if (response.resultType !== 'single') return `no decision: ${JSON.stringify(response.errors ?? response.resultType)}`
  const dropped = response.result.ignoredContextKeys ?? []
  return dropped.length > 0 ? `dropped context keys: ${dropped}` : response.overallResult
}
