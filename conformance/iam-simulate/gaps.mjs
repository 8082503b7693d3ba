// Cases on which the simulator departs from AWS's documentation; docs/iam-evaluator.md gives the grounds.
// Each test reads the case alone, never an outcome, so that it cannot pick out the cases that we get wrong.

const many = (value) => [value ?? []].flat()
const policies = ({ identity, boundary, session, trust }) => [identity, boundary, session, trust].flatMap(many)
const statements = (testCase) => policies(testCase).flatMap((policy) => policy.Statement)

const conditionValues = (testCase, operatorPart) =>
  statements(testCase)
    .flatMap((statement) => Object.entries(statement.Condition ?? {}))
    .filter(([operator]) => operator.includes(operatorPart))
    .flatMap(([, tests]) => Object.values(tests).flat().map(String))

function negatesUnsetVariable(testCase) {
  const keys = Object.keys(testCase.context).map((key) => key.toLowerCase())
  return [...conditionValues(testCase, 'Not'), ...statements(testCase).flatMap(({ NotResource }) => many(NotResource))]
    .flatMap((value) => [...value.matchAll(/\$\{([^,}]+:[^,}]+)\}/g)])
    .some(([, key]) => !keys.includes(key.toLowerCase()))
}

const hasVariableInOldVersion = (testCase) =>
  policies(testCase).some((policy) => policy.Version === '2008-10-17' && JSON.stringify(policy).includes('${'))

const namesQueueByVariable = (testCase) =>
  testCase.action.startsWith('sqs:') &&
  statements(testCase)
    .flatMap(({ Resource, NotResource }) => many(Resource ?? NotResource))
    .some((pattern) => pattern.includes(':sqs:') && pattern.includes('${aws:'))

const negatesBareAddressForIpv6 = (testCase) =>
  testCase.context['aws:SourceIp']?.includes(':') &&
  conditionValues(testCase, 'NotIpAddress').some((value) => !value.includes('/'))

function namesProvidersAccount(testCase) {
  const account = testCase.principal.match(/:(\d{12}):oidc-provider\//)?.[1]
  return account && statements(testCase).some(({ Principal }) => many(Principal.AWS).includes(account))
}

export const gaps = {
  'an unset variable under a negated operator or NotResource': negatesUnsetVariable,
  'a variable in a 2008-10-17 policy': hasVariableInOldVersion,
  "a variable as a queue's name": namesQueueByVariable,
  'an IPv6 caller, and NotIpAddress with a bare IPv4 address': negatesBareAddressForIpv6,
  "a web identity, and its provider's account as principal": namesProvidersAccount
}
