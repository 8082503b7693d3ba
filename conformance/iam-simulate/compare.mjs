// Reads generated cases with this project's verdicts on stdin, and checks each against the simulator.

import { createInterface } from 'node:readline'
import { gaps } from './gaps.mjs'
import { simulate } from './oracle.mjs'

// Agreement means little if the cases drift to one outcome or stop being compared, so these bounds fail the run too.
const MIN_AGREEMENTS = 10_000
const MAX_CANNOT_TELL_SHARE = 0.03
const MAX_EXCLUDED_SHARE = 0.06
const MIN_PER_OUTCOME_AND_LAYER = 50
// 26 operators, each with and without IfExists and in three set forms, and Null.
const OPERATOR_FORMS = 26 * 2 * 3 + 1
const LAYERS = ['identity-based policy', 'permissions boundary', 'session policy', 'trust policy']
const MAX_FAILURES_SHOWN = 10

const agreed = new Map()
const cannotTell = new Map()
const excluded = new Map()
const outcomesByOperator = new Map()
const failures = []
const count = (tally, label) => tally.set(label, (tally.get(label) ?? 0) + 1)
const sum = (tally) => [...tally.values()].reduce((a, b) => a + b, 0)

let total = 0
for await (const line of createInterface({ input: process.stdin })) {
  total += 1
  await check(JSON.parse(line))
}

const formsSeenBothWays = [...outcomesByOperator.values()].filter((outcomes) => outcomes.size === 2).length
for (const failure of failures.slice(0, MAX_FAILURES_SHOWN)) console.log(failure)
console.log(`${total} generated cases`)
print('Agreed', agreed)
print('Cannot tell', cannotTell)
print('Excluded as known gaps of the simulator', excluded)
console.log(`Operator forms seen both to hold and to fail: ${formsSeenBothWays} of ${OPERATOR_FORMS}`)
const breaches = breachedBounds()
for (const breach of breaches) console.log(`FAILED: ${breach}`)
const failed = failures.length + breaches.length
console.log(`${sum(agreed)} passed, ${failed} failed`)
process.exitCode = failed > 0 ? 1 : 0

async function check({ number, case: testCase, layer, verdict }) {
  const gap = Object.keys(gaps).find((name) => gaps[name](testCase))
  if (gap) return count(excluded, gap)
  if (verdict === 'CannotTell') return count(cannotTell, 'whether it is allowed')

  const theirs = await simulate(testCase)
  if (verdict === 'DeniedEitherWay' && ['ImplicitlyDenied', 'ExplicitlyDenied'].includes(theirs)) {
    count(cannotTell, 'whether the denial is explicit')
  } else if (theirs === verdict) {
    count(agreed, `${verdict}, ${layer}`)
    const { operator } = testCase
    if (operator) outcomesByOperator.set(operator, (outcomesByOperator.get(operator) ?? new Set()).add(verdict))
  } else {
    failures.push(`FAILED: case ${number}: ours ${verdict}, theirs ${theirs}\n${JSON.stringify(testCase)}`)
  }
}

function breachedBounds() {
  const rare = LAYERS.flatMap((layer) => [`ImplicitlyDenied, ${layer}`, `ExplicitlyDenied, ${layer}`])
    .concat('Allowed, identity-based policy', 'Allowed, trust policy')
    .filter((label) => (agreed.get(label) ?? 0) < MIN_PER_OUTCOME_AND_LAYER)
  return [
    sum(agreed) < MIN_AGREEMENTS && `fewer than ${MIN_AGREEMENTS} cases agreed`,
    sum(cannotTell) > MAX_CANNOT_TELL_SHARE * total && `over ${MAX_CANNOT_TELL_SHARE} of the cases cannot be told`,
    sum(excluded) > MAX_EXCLUDED_SHARE * total && `over ${MAX_EXCLUDED_SHARE} of the cases are excluded`,
    formsSeenBothWays < OPERATOR_FORMS && 'an operator form was not seen both to hold and to fail',
    ...rare.map((label) => `fewer than ${MIN_PER_OUTCOME_AND_LAYER} cases are ${label}`)
  ].filter(Boolean)
}

function print(title, tally) {
  console.log(`${title}: ${sum(tally)}`)
  for (const label of [...tally.keys()].sort()) console.log(`${String(tally.get(label)).padStart(8)}  ${label}`)
}
