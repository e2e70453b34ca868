//! Makes every answer valid UTF-8.
//!
//! The API server stores any bytes that a client puts in `managedFields`, and sends them on. kube
//! would fail the whole list or watch before it came to parse an object.

use bytes::Bytes;
use http::Response;
use http_body::Body;
use http_body_util::BodyExt;

/// Replaces each invalid sequence in the body by U+FFFD.
pub(crate) fn lossy_utf8<B: Body<Data = Bytes>>(
    response: Response<B>,
) -> Response<impl Body<Data = Bytes, Error = B::Error>> {
    let mut unfinished = Vec::new();
    response.map(|body| {
        body.map_frame(move |frame| frame.map_data(|chunk| repair(&mut unfinished, chunk)))
    })
}

/// A chunk may end within a character, whose start then waits in `unfinished` for the next.
fn repair(unfinished: &mut Vec<u8>, mut chunk: Bytes) -> Bytes {
    if !unfinished.is_empty() {
        unfinished.extend_from_slice(&chunk);
        chunk = std::mem::take(unfinished).into();
    }
    if str::from_utf8(&chunk).is_ok() {
        return chunk;
    }
    let tail = chunk
        .utf8_chunks()
        .last()
        .map_or(&[][..], |it| it.invalid());
    unfinished.extend_from_slice(tail);
    let head = chunk.strip_suffix(tail).unwrap_or_default();
    String::from_utf8_lossy(head).into_owned().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_does_not_depend_on_where_chunks_end() {
        let body = ["é€😀".as_bytes(), b"\xff\xf0\x9f\"\xe2", "€\n".as_bytes()].concat();
        for size in 1..=body.len() {
            let mut unfinished = Vec::new();
            let repaired: Vec<u8> = (body.chunks(size))
                .flat_map(|chunk| repair(&mut unfinished, Bytes::copy_from_slice(chunk)))
                .collect();
            assert_eq!(repaired, String::from_utf8_lossy(&body).as_bytes());
        }
    }
}
