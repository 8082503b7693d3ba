//! An IAM policy, laid out to be reviewed.

use serde_json::Value;

/// It has a line for each field of each statement. None for text that is no policy.
pub fn laid_out(json: &str) -> Option<String> {
    let policy: Value = serde_json::from_str(json).ok()?;
    let statement = |statement: &Value| {
        let mut fields = Vec::from_iter(statement.as_object()?);
        fields.sort_by_key(|(name, _)| {
            ["Sid", "Effect", "Principal", "Action", "Resource"]
                .iter()
                .position(|first| first == name)
                .unwrap_or(usize::MAX)
        });
        Some(format!(
            "  {{{}}}",
            Vec::from_iter(fields.into_iter().map(|(name, value)| format!("{}: {value}", Value::from(name.as_str()))))
                .join(",\n   ")
        ))
    };
    let statements = policy["Statement"].as_array()?.iter().map(statement).collect::<Option<Vec<_>>>()?;
    Some(format!("{{\"Version\": {}, \"Statement\": [\n{}\n]}}", policy.get("Version")?, statements.join(",\n")))
}
