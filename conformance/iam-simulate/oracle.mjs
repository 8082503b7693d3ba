// Asks the simulator about one generated case.

import { runSimulation } from '@cloud-copilot/iam-simulate'

/** The simulator's outcome, or a description of why it gave none that can be trusted. */
export async function simulate({ principal, action, resource, context, identity, boundary, session, trust }) {
  const named = (policy, index) => ({ name: `policy-${index}`, policy })
  const response = await runSimulation(
    {
      request: { principal, action, resource: { resource, accountId: '111122223333' }, contextVariables: context },
      identityPolicies: identity.map(named),
      permissionBoundaryPolicies: boundary ? [boundary].map(named) : undefined,
      sessionPolicy: session ?? undefined,
      resourcePolicy: trust ?? undefined,
      serviceControlPolicies: [],
      resourceControlPolicies: []
    },
    {}
  )
  if (response.resultType !== 'single') return `no decision: ${JSON.stringify(response.errors ?? response.resultType)}`
  const dropped = response.result.ignoredContextKeys ?? []
  return dropped.length > 0 ? `dropped context keys: ${dropped}` : response.overallResult
}
