//! Bounds-checked access to the fields of binary structures.

/// The `N` bytes at `offset`.
pub(crate) fn array<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

pub(crate) fn le16(bytes: &[u8], offset: usize) -> Option<u64> {
    array(bytes, offset).map(|field| u16::from_le_bytes(field).into())
}

pub(crate) fn le32(bytes: &[u8], offset: usize) -> Option<u64> {
    array(bytes, offset).map(|field| u32::from_le_bytes(field).into())
}

pub(crate) fn le64(bytes: &[u8], offset: usize) -> Option<u64> {
    array(bytes, offset).map(u64::from_le_bytes)
}

/// Overwrites the bytes at `offset`, if `value` fits there.
pub(crate) fn put(bytes: &mut [u8], offset: usize, value: &[u8]) -> Option<()> {
    let field = bytes.get_mut(offset..)?.get_mut(..value.len())?;
    field.copy_from_slice(value);
    Some(())
}

/// The text before the first NUL.
pub(crate) fn c_text(bytes: &[u8]) -> Option<&str> {
    std::ffi::CStr::from_bytes_until_nul(bytes)
        .ok()?
        .to_str()
        .ok()
}

/// The error for an answer that makes no sense.
pub(crate) fn malformed(what: &str) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidData, format!("malformed {what}"))
}
