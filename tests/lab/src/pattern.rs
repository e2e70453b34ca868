//! Matches JSON against a pattern in a way that lets additions pass.
//!
//! An object may have more fields than its pattern, and a list more items, unless the pattern's
//! list is empty. `null` matches only a field that is there and null.

use serde_json::Value;

use crate::eventually;

/// Any text but the empty one.
pub const TEXT: &str = "<text>";
/// An RFC 3339 time.
pub const TIME: &str = "<time>";
pub const NUMBER: &str = "<number>";
/// A field that is left out.
pub const ABSENT: &str = "<absent>";

#[track_caller]
pub fn assert_matches(what: &str, actual: &Value, pattern: &Value) {
    if let Err(difference) = compare("", Some(actual), pattern) {
        panic!("{what}: {difference}\n{actual:#}");
    }
}

/// Polls until the value matches, and returns it.
#[track_caller]
pub fn wait_for_match(what: &str, pattern: &Value, mut read: impl FnMut() -> Value) -> Value {
    eventually(what, || {
        let actual = read();
        compare("", Some(&actual), pattern).map(|()| actual)
    })
}

pub fn matches(actual: &Value, pattern: &Value) -> bool {
    compare("", Some(actual), pattern).is_ok()
}

fn compare(path: &str, actual: Option<&Value>, pattern: &Value) -> Result<(), String> {
    let is_match = match (actual, pattern) {
        (None, _) => pattern == ABSENT,
        (Some(Value::Object(actual)), Value::Object(fields)) => {
            return fields.iter().try_for_each(|(key, field)| {
                compare(&format!("{path}/{key}"), actual.get(key), field)
            });
        }
        (Some(Value::Array(actual)), Value::Array(items)) if !items.is_empty() => {
            let mut rest = actual.iter();
            (items.iter()).all(|item| rest.any(|candidate| matches(candidate, item)))
        }
        (Some(Value::String(text)), _) if pattern == TEXT => !text.is_empty(),
        (Some(Value::String(text)), _) if pattern == TIME => {
            text.parse::<jiff::Timestamp>().is_ok()
        }
        (Some(actual), _) if pattern == NUMBER => actual.is_u64(),
        (Some(actual), _) => actual == pattern,
    };
    is_match.then_some(()).ok_or_else(|| {
        let actual = actual.map_or(ABSENT.into(), Value::to_string);
        format!("{path} is {actual}, and is documented as {pattern}")
    })
}

#[test]
fn additions_pass_and_other_changes_fail() {
    use serde_json::json;
    let actual = json!({"size": 1, "unknown": null, "list": ["a", "b", "c"]});
    for (pattern, passes) in [
        (json!({"size": NUMBER, "unknown": null}), true),
        (json!({"list": ["a", "c"], "other": ABSENT}), true),
        (json!({"size": 2}), false),
        (json!({"size": TEXT}), false),
        (json!({"removed": null}), false),
        (json!({"unknown": ABSENT}), false),
        (json!({"list": ["c", "a"]}), false),
        (json!({"list": [TIME]}), false),
        (json!({"list": []}), false),
    ] {
        assert_eq!(matches(&actual, &pattern), passes, "{pattern}");
    }
}
