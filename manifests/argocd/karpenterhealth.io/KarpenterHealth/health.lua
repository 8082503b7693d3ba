-- Argo CD's health of a KarpenterHealth. It uses none of Lua's standard libraries, which need an opt-in.
if obj.spec ~= nil and obj.spec.suspend then
  return { status = "Suspended", message = "Checks are suspended" }
end

local status = obj.status or {}
if status.observedGeneration == obj.metadata.generation then
  for _, condition in ipairs(status.conditions or {}) do
    if condition.type == "Ready" then
      local health = { True = "Healthy", False = "Degraded" }
      return { status = health[condition.status] or "Progressing", message = condition.reason .. ": " .. condition.message }
    end
  end
end

return { status = "Progressing", message = "Waiting for a verdict" }
