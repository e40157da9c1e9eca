//! Multipart forms: their bytes, their streaming, and sending them again.

use std::fs;
use std::io::{Cursor, Read};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;

use http::HeaderMap;
use moorline::multipart::{Form, Part};
use moorline::{ErrorKind, Hedge, Retry, Upload};
use moorline_tests::{
    Fetch, Gate, Launch, MIB, PATIENCE, ROOMY, ReadWith, Request, Server, assert_same, block_on,
    builder, cause, client, echo, failure, last_request, ms, noise, ok, redirect,
    redirect_as_asked, response, success, thread_name,
};

fn boundary(request: &Request) -> &str {
    request.header("content-type").unwrap().split_once("; boundary=").unwrap().1
}

/// The body of `request`, with `B` for its boundary.
fn framed(request: &Request) -> String {
    String::from_utf8_lossy(&request.body).replace(boundary(request), "B")
}

fn arrival_of(form: Form) -> Request {
    let server = echo();
    client().post(server.url("/")).multipart(form).succeed();
    last_request(&server)
}

/// An empty part, and the threads that read it until it is dropped.
fn watched_reader() -> (Part, mpsc::Receiver<String>) {
    let (threads, reads) = mpsc::channel();
    let reader = ReadWith(move |_: &mut [u8]| {
        threads.send(thread_name()).unwrap();
        Ok(0)
    });
    (Part::reader(reader, None), reads)
}

fn head(name: &str) -> String {
    format!("--B\r\nContent-Disposition: form-data; name=\"{name}\"")
}

#[test]
fn each_kind_of_part_is_framed_and_the_whole_has_a_length() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("Photo.PNG");
    fs::write(&path, "pixels").unwrap();
    let form = Form::new()
        .text("a", "one\ntwo")
        .file("a", &path)
        .unwrap()
        .part("b", Part::bytes(vec![b'x']).file_name("x.txt").header("X-Sum", 7))
        .part("c", Part::reader(&b"{}"[..], Some(2)).content_type("application/json"))
        .part("d", Part::text("").header("Content-Disposition", "inline"));
    let request = arrival_of(form);

    let expected = [
        &head("a"),
        "\r\n\r\none\ntwo\r\n",
        &head("a"),
        "; filename=\"Photo.PNG\"\r\nContent-Type: image/png\r\n\r\npixels\r\n",
        &head("b"),
        "; filename=\"x.txt\"\r\nContent-Type: application/octet-stream\r\nx-sum: 7\r\n\r\nx\r\n",
        &head("c"),
        "\r\nContent-Type: application/json\r\n\r\n{}\r\n",
        "--B\r\nContent-Disposition: inline\r\n\r\n\r\n--B--\r\n",
    ];
    assert_eq!(framed(&request), expected.concat());
    assert!(request.header("content-type").unwrap().starts_with("multipart/form-data; "));
    assert_eq!(request.header("content-length").unwrap(), request.body.len().to_string());
}

#[test]
fn each_form_has_a_boundary_of_its_own_even_if_it_is_empty() {
    let [first, second] = [(); 2].map(|()| arrival_of(Form::new()));
    assert_eq!(framed(&first), "--B--\r\n");
    assert_ne!(boundary(&first), boundary(&second));
}

#[test]
fn names_stay_text_as_in_a_browser() {
    let odd = "a\"\r\nX: 1\n\r\\ü%";
    let request = arrival_of(Form::new().part(odd, Part::text("").file_name(odd)));
    assert_eq!(
        framed(&request).lines().nth(1).unwrap(),
        "Content-Disposition: form-data; name=\"a%22%0D%0AX: 1%0D%0A%0D%0A\\ü%\"; \
         filename=\"a%22%0D%0AX: 1%0A%0D\\ü%\""
    );
}

#[test]
fn a_bad_header_or_a_missing_file_is_named() {
    let form = Form::new().part("a", Part::text("").content_type("text/plain\r\nX: 1"));
    let error = client().post(echo().url("/")).multipart(form).fail();
    assert_eq!(error.kind(), ErrorKind::InvalidRequest);
    assert!(error.to_string().contains("`content-type`"), "{error}");

    let folder = tempfile::tempdir().unwrap();
    let error = Part::file(folder.path().join("gone.txt")).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
    assert!(error.to_string().contains("gone.txt"), "{error}");
}

#[test]
fn the_content_type_always_names_the_boundary() {
    let (server, client) = (echo(), builder().default_header("content-type", "a/b").launch());
    let post = || client.post(server.url("/")).multipart(Form::new());
    for (request, sent) in [
        (post(), "multipart/form-data"),
        (post().header("content-type", "multipart/form-data;"), "multipart/form-data"),
        (post().header("content-type", "Multipart/Related; a=b"), "Multipart/Related; a=b"),
    ] {
        request.succeed();
        let request = last_request(&server);
        let expected = format!("{sent}; boundary={}", boundary(&request));
        assert_eq!(request.header("content-type").unwrap(), expected);
        assert_eq!(framed(&request), "--B--\r\n");
    }
    for own in ["application/json", "multipart/form-data; Boundary=mine"] {
        assert_eq!(post().header("content-type", own).fail().kind(), ErrorKind::InvalidRequest);
    }
    post().body("instead").succeed();
    assert_eq!(last_request(&server).header("content-type"), Some("a/b"));
}

#[test]
fn a_form_with_files_goes_again_after_a_307_a_401_and_a_503() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, noise(MIB)).unwrap();
    let count = AtomicUsize::new(0);
    let server = Server::replying(move |_| match count.fetch_add(1, Relaxed) {
        0 => redirect(307, "/there"),
        1 => response(401, &[], ""),
        2 => response(503, &[], ""),
        _ => ok(""),
    });
    let client = builder().on_unauthorized(|_, _, refresh| refresh.bearer_auth("new")).launch();
    let form = Form::new().part("bytes", Part::bytes(noise(MIB))).file("file", &file).unwrap();
    let request = client.put(server.url("/")).multipart(form).retry(Retry::times(1));
    assert_eq!(request.try_clone().unwrap().fetch().status(), 200);
    request.succeed();

    let requests = server.requests();
    assert_eq!(requests.len(), 5);
    assert!(requests[0].body.len() > 2 * MIB);
    requests.iter().for_each(|request| assert_same(&request.body, &requests[0].body));
}

#[test]
fn a_form_with_a_reader_is_sent_once() {
    let server = Server::replying(redirect_as_asked);
    let form = Form::new().part("a", Part::reader(&b"once"[..], None));
    let request = client().post(server.url("/307?/there")).multipart(form);
    assert!(request.try_clone().is_none());
    assert_eq!(request.fetch().status(), 307);
    assert_eq!(last_request(&server).header("content-length"), None);
}

#[test]
fn a_reader_is_read_off_the_reactors_and_only_after_the_parts_before_it() {
    let (reader, reads) = watched_reader();
    let (mut sender, upload) = Upload::channel(None);
    let form = Form::new().part("a", Part::stream(upload)).part("b", reader);
    let server = echo();
    let pending = client().post(server.url("/")).multipart(form).send();

    // The last of these has room only once the request has taken from the first.
    (0..3).for_each(|_| block_on(sender.send(vec![b'x'; MIB])).unwrap());
    assert!(reads.try_recv().is_err());
    sender.finish_with_trailers(HeaderMap::new());
    success(pending);
    assert_eq!(reads.recv_timeout(PATIENCE).unwrap(), "moorline-upload");
    let end = format!("x\r\n{}\r\n\r\n\r\n--B--\r\n", head("b"));
    assert!(framed(&last_request(&server)).ends_with(&end));
}

#[test]
fn a_part_of_another_length_than_stated_fails_the_request() {
    let four = |stated| Part::reader(Cursor::new("four"), stated);
    for (first, second, why) in [
        (Some(5), None, "part 1 of the form ended after 4 of the stated 5"),
        (Some(3), None, "part 1 of the form is longer than the stated 3"),
        (Some(5), Some(3), "part 1 of the form ended after 4 of the stated 5"),
        (None, Some(0), "part 2 of the form is longer than the stated 0"),
    ] {
        let server = echo();
        let form = Form::new().part("a", four(first)).part("b", four(second));
        let error = client().post(server.url("/")).multipart(form).fail();
        assert_eq!(error.kind(), ErrorKind::Upload);
        assert!(error.to_string().contains(why), "{error}");
        assert!(server.requests().iter().all(|request| request.body.is_empty()));
    }
}

#[test]
fn a_file_that_changes_its_size_fails_the_request() {
    for changed in ["cut", "much longer"] {
        let (server, file) = (echo(), tempfile::NamedTempFile::new().unwrap());
        fs::write(&file, "first").unwrap();
        let form = Form::new().file("a", &file).unwrap();
        fs::write(&file, changed).unwrap();
        assert_eq!(client().post(server.url("/")).multipart(form).fail().kind(), ErrorKind::Upload);
        assert!(server.requests().iter().all(|request| request.body.is_empty()));
    }
}

#[test]
fn a_reader_that_fails_is_named_by_its_place_and_those_behind_it_are_dropped_unread() {
    let failing = ReadWith(|_: &mut [u8]| Err(std::io::ErrorKind::TimedOut.into()));
    let (last, reads) = watched_reader();
    let form = Form::new().text("a", "").text("b", "").part("c", Part::reader(failing, None));
    let error = client().post(echo().url("/")).multipart(form.part("d", last)).fail();
    assert_eq!(error.kind(), ErrorKind::Upload);
    assert!(error.to_string().contains("part 3 of the form"), "{error}");
    assert_eq!(cause::<std::io::Error>(&error).unwrap().kind(), std::io::ErrorKind::TimedOut);
    assert_eq!(reads.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn a_form_that_is_given_up_midway_lets_go_of_all_its_parts() {
    for is_cancelled in [true, false] {
        let (server, client) = (echo(), client());
        let ((mut sender, upload), (last, reads)) = (Upload::channel(None), watched_reader());
        let form = Form::new().part("a", Part::stream(upload)).part("b", last);
        let limit = if is_cancelled { PATIENCE } else { ROOMY };
        let pending = client.post(server.url("/")).multipart(form).stall_timeout(limit).send();
        (0..3).for_each(|_| block_on(sender.send(vec![b'x'; MIB])).unwrap());
        match is_cancelled {
            true => drop(pending),
            false => assert_eq!(failure(pending).setting(), Some("stall_timeout")),
        }
        assert_eq!(reads.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
        assert!(block_on(sender.send("more")).is_err());
        assert!(server.requests().iter().all(|request| request.body.is_empty()));
    }
}

#[test]
fn both_attempts_of_a_hedge_have_the_whole_form() {
    let (both, count) = (Gate::new(), AtomicUsize::new(0));
    let server = Server::replying(move |_| {
        if count.fetch_add(1, Relaxed) == 1 {
            both.open();
        }
        both.wait();
        ok("")
    });
    let [empty, full] = [0, MIB].map(|length| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, noise(length)).unwrap();
        Part::file(&file).unwrap()
    });
    let form = Form::new().part("a", empty).part("b", full);
    let client = builder().hedge(Hedge::after(ms(5))).launch();
    client.put(server.url("/")).multipart(form).succeed();
    let requests = server.requests();
    assert!(requests[0].body.len() > MIB);
    assert_same(&requests[0].body, &requests[1].body);
}

#[test]
fn many_readers_arrive_in_order() {
    let reader = |index: u64| Part::reader(std::io::repeat(b'x').take(index), Some(index));
    let form = (0..300).fold(Form::new(), |form, index| form.part("n", reader(index)));
    let parts = (0..300).map(|index| format!("{}\r\n\r\n{}\r\n", head("n"), "x".repeat(index)));
    assert_eq!(framed(&arrival_of(form)), String::from_iter(parts) + "--B--\r\n");
}

#[test]
fn debug_shows_no_content() {
    let part = Part::text("hunter2").file_name("hunter2").header("x-key", "hunter2");
    let shown = format!("{:?}", Form::new().part("password", part));
    assert!(shown.contains("password") && !shown.contains("hunter2"), "{shown}");
}
