//! What is malformed, ambiguous or cut short.

use moorline_http1::Error;

use crate::feed::*;

#[test]
fn another_protocol_is_refused_without_waiting_for_a_line_end() {
    for wire in ["220 mail ready", "\x15\x03\x03", "<", "HTTP 200", " HTTP/1.1", "\r\nSSH-2.0"] {
        refuse(wire, Error::NotHttp);
    }
}

#[test]
fn only_versions_10_and_11_are_read() {
    for version in ["2", "2.0", "0.9", "1.10", "1", ""] {
        refuse(format!("HTTP/{version} 200 OK\r\n\r\n"), Error::Version);
    }
}

#[test]
fn a_status_is_three_digits_from_100() {
    for status in ["", "20", "2000", "099", "000", "2x0", "-20", "200OK", "200 O\rK", "200 \0"] {
        refuse(format!("HTTP/1.1 {status}\r\n\r\n"), Error::Status);
    }
    assert_eq!(head("HTTP/1.1 999\r\n\r\n").status, 999);
}

#[test]
fn a_nul_or_a_lone_cr_in_a_field_is_refused() {
    for line in ["A: b\0c", "A\0: b", "A: b\rContent-Length: 1", "\rA: b", "A: b\r\r\n c"] {
        refuse(ok(line, ""), Error::Field);
    }
}

#[test]
fn a_broken_line_that_may_have_meant_to_frame_the_body_is_refused() {
    for line in [
        "Content-Length 5",
        " Content-Length: 5",
        ":Content-Length: 5",
        "Content-Length: 5\x01",
        "Content-Length: 5\r\ncontent-length=6",
        "\x0bTransfer-Encoding: chunked",
        "Transfer-Encoding\x0c: chunked",
    ] {
        refuse(ok(line, "hello"), Error::Field);
    }
}

#[test]
fn a_length_is_decimal_digits_and_nothing_else() {
    for length in ["", "-5", "+5", "0x5", "5.0", "5 5", "5,", "five", "5\r\n 5", "５"] {
        refuse(ok(&format!("Content-Length: {length}"), "hello"), Error::InvalidLength);
    }
}

#[test]
fn lengths_that_differ_are_refused() {
    for lengths in ["5, 3", "5\r\nContent-Length: 3", "5, 5\r\nA: b\r\nContent-Length: 5, 0"] {
        refuse(ok(&format!("Content-Length: {lengths}"), "hello"), Error::ConflictingLengths);
    }
}

#[test]
fn any_transfer_coding_but_a_final_chunked_is_refused() {
    for codings in [
        "gzip",
        "gzip, chunked",
        "chunked, gzip",
        "chunked, identity",
        "chunked, gzip, chunked",
        "chunked\r\nTransfer-Encoding: gzip",
        "xchunked",
        "\"chunked\"",
    ] {
        refuse(ok(&format!("Transfer-Encoding: {codings}"), "0\r\n\r\n"), Error::TransferCoding);
    }
}

#[test]
fn a_malformed_size_line_is_never_taken_for_the_last_chunk() {
    for line in ["", " ", ";a", "zz", "-0", "+0", "0x0", " 0", "0 0", "0\r", "0;a\n", "0;a\rb"] {
        refuse(chunked(&format!("2\r\nhi\r\n{line}\r\n\r\n")), Error::ChunkSize);
    }
}

#[test]
fn a_chunk_must_end_where_its_size_says() {
    for chunk in ["4\r\nhello\r\n", "6\r\nhello\r\n", "5\r\nhello", "5\r\nhello\r", "5\r\nhello\n"]
    {
        refuse(chunked(&format!("{chunk}0\r\n\r\n")), Error::ChunkEnd);
    }
}

#[test]
fn data_behind_a_size_of_zero_is_not_skipped_as_a_broken_trailer() {
    refuse(chunked("2\r\nhi\r\n0\r\nthe rest\r\n0\r\n\r\n"), Error::Field);
}

#[test]
fn a_response_that_is_cut_anywhere_is_never_whole() {
    let interim = "HTTP/1.1 100 Continue\r\n\r\n";
    for response in [ok("Content-Length: 5", "hello"), chunked("2;a\r\nhi\r\n0\r\nA: b\r\n\r\n")] {
        let head_length = interim.len() + response.find("\r\n\r\n").unwrap() + 4;
        let wire = interim.to_owned() + &response;
        for cut in 0..wire.len() {
            let error = if cut < head_length { Error::TruncatedHead } else { Error::TruncatedBody };
            refuse(&wire[..cut], error);
        }
    }
}
