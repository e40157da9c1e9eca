//! How nginx is told to serve a sample of the matrix's work.

use anyhow::Result;

use super::FILES;
use crate::work::{Sample, Work};

/// The sample's locations, in a server that has [`SHARED`] too.
pub(super) fn locations(sample: Sample, is_http2: bool) -> Result<String> {
    let name = sample.name();
    let directives = match sample.work {
        Work::Tiny | Work::Json => answer(sample)?,
        // Over HTTP/1.1 nginx reads a short body after it has answered. Over HTTP/2 it would reset
        // the stream.
        Work::Service if !is_http2 => answer(sample)?,
        Work::Service | Work::Upload(_) => return after_the_body(sample),
        Work::Connect => format!("keepalive_timeout 0; {}", answer(sample)?),
        Work::Mebibyte => format!("root {FILES};"),
        Work::Gzip => format!("root {FILES}; add_header content-encoding gzip;"),
        // A filter that might change the length makes nginx send each buffer as a chunk.
        Work::Chunked => format!(
            "root {FILES}; ssi on; ssi_types *; sendfile off; output_buffers 1 {};",
            sample.piece_length()
        ),
    };
    Ok(format!("location = /{name} {{ {directives} }}\n"))
}

/// `return` answers at the head. `mirror` makes nginx read the body first, and `empty_gif` then
/// refuses the POST, which leads to the answer.
fn after_the_body(sample: Sample) -> Result<String> {
    let (name, length, answer) = (sample.name(), sample.request_body().len(), answer(sample)?);
    let room = 2 * length;
    Ok(format!(
        "location = /{name} {{
            client_max_body_size {room};
            client_body_buffer_size {room};
            mirror /nothing;
            empty_gif;
            error_page 405 = @{name};
        }}
        location @{name} {{
            client_max_body_size {room};
            if ($content_length != {length}) {{ return 400; }}
            {answer}
        }}\n"
    ))
}

fn answer(sample: Sample) -> Result<String> {
    let fields = sample.answer_fields().into_iter();
    let fields: String =
        fields.map(|(name, value)| format!("add_header {name} '{value}'; ")).collect();
    Ok(format!("{fields}return 200 '{}';", String::from_utf8(sample.answer_body())?))
}

pub(super) const SHARED: &str =
    "location = /nothing { internal; client_max_body_size 0; return 204; }\n";
