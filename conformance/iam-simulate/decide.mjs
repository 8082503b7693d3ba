// Enforces IAM in the live rig: reads one request and its policies a line, and prints one decision a line.

import { createInterface } from 'node:readline'
import { runSimulation, runUnsafeSimulation } from '@cloud-copilot/iam-simulate'
import { simulationOf } from './oracle.mjs'

// Where several kinds of policy refuse, AWS names the first of these.
const LAYERS = ['scp', 'vpce', 'identity', 'pb', 'resource']

// AWS checks some calls on ARNs that its own reference does not list, such as a public parameter's, which has no
// account. The simulator evaluates those only with its validation off, and then does not say which policy refused.
const UNLISTED_RESOURCE = ['no.resource.types', 'must.use.wildcard']

function decideUnlisted(request) {
  const outcome = (policies) => runUnsafeSimulation(simulationOf({ ...request, ...policies }), {})
  const layers = { identity: { organization: null, boundary: null }, pb: { organization: null }, scp: {} }
  const blockedBy = Object.keys(layers).find((layer) => outcome(layers[layer]) !== 'Allowed')
  return { allowed: !blockedBy, explicit: outcome({}) === 'ExplicitlyDenied', blockedBy }
}

async function decide(request) {
  const response = await runSimulation(simulationOf(request), {})
  if (UNLISTED_RESOURCE.includes(response.errors?.message)) return decideUnlisted(request)
  if (response.resultType !== 'single') return { error: JSON.stringify(response.errors ?? response.resultType) }
  const blockedBy = response.result.analysis.blockedBy ?? []
  return {
    allowed: response.overallResult === 'Allowed',
    explicit: response.overallResult === 'ExplicitlyDenied',
    blockedBy: LAYERS.find((layer) => blockedBy.includes(layer)) ?? 'identity'
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await decide(JSON.parse(line))))
}
