//! Objects' names, as the user types them.

use crate::claim::pod::is_object_name;

/// No name has capitals, so they can only be a typo. A name goes into a URL, so it is checked.
pub(super) fn object_name(text: &str) -> Result<String, String> {
    let name = text.trim().to_ascii_lowercase();
    if is_object_name(&name) {
        Ok(name)
    } else {
        Err("a name has 1 to 253 letters, digits, dots and hyphens".into())
    }
}
