//! Error messages that are safe to log: they name objects and fields, and do not quote them.

use std::error::Error;

use kube::core::Status;
use kube::core::response::StatusCause;
use serde_json::error::Category;

/// The words that say what went wrong: the server's own, or the innermost cause.
pub(crate) fn explain(error: &(dyn Error + 'static)) -> String {
    match (error.downcast_ref::<kube::Error>(), error.source()) {
        (Some(kube::Error::Api(status)), _) => refusal(status),
        (Some(kube::Error::SerdeError(error)), _) => {
            format!("the answer cannot be read: {}", json_fault(error))
        }
        (_, Some(source)) => explain(source),
        (_, None) => error.to_string(),
    }
}

/// serde's own message quotes the value that it did not expect.
pub(super) fn json_fault(error: &serde_json::Error) -> String {
    let fault = match error.classify() {
        Category::Data => "a missing or unexpected value",
        Category::Syntax => "invalid JSON",
        Category::Eof | Category::Io => "an early end",
    };
    format!("{fault} at column {}", error.column())
}

/// The API server's validation quotes what it refuses, which can be a whole pod or a diff of one.
fn refusal(status: &Status) -> String {
    let Some(details) = &status.details else {
        return status.message.clone();
    };
    let of_fields = details.causes.iter().filter(|it| !it.field.is_empty());
    let faults: Vec<_> = of_fields.map(field_fault).collect();
    if faults.is_empty() {
        return status.message.clone();
    }
    let subject = match details.name.as_str() {
        "" => "the request".into(),
        name => format!("{} {name:?}", details.kind),
    };
    format!("{subject} is invalid: {}", faults.join(", "))
}

/// A message reads `Forbidden: why`, with any diff on further lines, or `Invalid value: value: why`.
fn field_fault(StatusCause { field, message, .. }: &StatusCause) -> String {
    let line = message.lines().next().unwrap_or_default();
    let (kind, rest) = line.split_once(": ").unwrap_or((line, ""));
    let why = match kind {
        "Forbidden" | "Required value" => Some(rest),
        "Invalid value" => (rest.rsplit_once(": ").map(|(_, why)| why))
            .filter(|why| !why.contains(['"', '{', '}'])),
        _ => None,
    };
    match why.filter(|why| !why.is_empty()) {
        Some(why) => format!("{field}: {kind}: {why}"),
        None => format!("{field}: {kind}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refusal_names_the_field_without_its_value() {
        for (field, message, expected) in [
            (
                "spec",
                "Forbidden: pod updates may not change fields\n- \"value\": \"secret\"",
                r#"Pod "db" is invalid: spec: Forbidden: pod updates may not change fields"#,
            ),
            (
                "patch",
                r#"Invalid value: "{\"value\":\"secret\"}": parsing time "x": cannot parse "x""#,
                r#"Pod "db" is invalid: patch: Invalid value"#,
            ),
            (
                "metadata.uid",
                r#"Invalid value: "secret": field is immutable"#,
                r#"Pod "db" is invalid: metadata.uid: Invalid value: field is immutable"#,
            ),
            ("", "a policy says no", "a policy says no"),
        ] {
            let causes = json!([{"field": field, "message": message}]);
            let details = json!({"kind": "Pod", "name": "db", "causes": causes});
            let status = json!({"code": 422, "message": message, "details": details});
            let error = kube::Error::Api(serde_json::from_value(status).unwrap());
            assert_eq!(explain(&error), expected);
        }
    }

    #[test]
    fn an_answer_that_cannot_be_parsed_is_not_quoted() {
        let error = serde_json::from_str::<bool>(r#""secret""#).unwrap_err();
        let error = kube::runtime::watcher::Error::WatchFailed(kube::Error::SerdeError(error));
        assert_eq!(
            explain(&error),
            "the answer cannot be read: a missing or unexpected value at column 8"
        );
    }
}
