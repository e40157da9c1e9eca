//! Multipart forms, as the parser behind Node's `formData` reads them.

use std::fs;
use std::io::Cursor;

use moorline::Client;
use moorline::multipart::{Form, Part};
use moorline_tests::{Audited, MIB, noise, scenario, success};
use serde_json::{Value, json};

/// Answers with a row for each part: its name and text, or its name, file name, type and bytes.
const PARSE: &str = "
    server.removeAllListeners('request').on('request', async (request, response) => {
        const body = Buffer.concat(await request.toArray());
        const headers = { 'content-type': request.headers['content-type'] };
        const rows = [];
        for (const [name, it] of await new Response(body, { headers }).formData()) {
            const bytes = it.name && Buffer.from(await it.arrayBuffer()).toString('latin1');
            rows.push(it.name ? [name, it.name, it.type, bytes] : [name, it]);
        }
        response.end(JSON.stringify(rows));
    })";

#[test]
#[ignore = "needs Node"]
fn node_reads_back_every_name_and_byte() {
    scenario(|| {
        let (_node, url) = crate::node::start(PARSE);
        let (folder, content) = (tempfile::tempdir().unwrap(), noise(MIB));
        let path = folder.path().join("Bücher 1.pdf");
        fs::write(&path, &content).unwrap();
        let odd = "a\"; filename=\"b\r\nc\\d é";
        let form = Form::new()
            .text(odd, "one\r\n--two\n")
            .text("empty", "")
            .file("file", &path)
            .unwrap()
            .part("bytes", Part::bytes(content.clone()).file_name(odd))
            .part(
                "read",
                Part::reader(Cursor::new("a,b"), None).file_name("r").content_type("a/b"),
            );

        let client = Audited::new(Client::builder());
        let response = success(client.post(&url).multipart(form).send());
        let content = String::from_iter(content.iter().map(|&byte| char::from(byte)));
        let expected = json!([
            [odd, "one\r\n--two\n"],
            ["empty", ""],
            ["file", "Bücher 1.pdf", "application/pdf", content],
            ["bytes", odd, "application/octet-stream", content],
            ["read", "r", "a/b", "a,b"],
        ]);
        let rows: Value = serde_json::from_slice(response.body()).unwrap();
        assert!(rows == expected, "{:.400}", rows.to_string());
    });
}
