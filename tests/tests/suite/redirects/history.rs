//! What the caller and the next server learn of the URLs that a request has left behind.

use moorline::{ErrorKind, Info, ResponseExt, Url};
use moorline_tests::{
    Fetch, Launch, Refusing, Server, block_on, builder, client, last_request, redirect,
    redirect_as_asked,
};

fn earlier(info: &Info) -> Vec<&str> {
    info.redirected_from().iter().map(Url::as_str).collect()
}

#[test]
fn responses_and_errors_list_the_urls_that_redirected() {
    let (server, dead, client) = (Server::replying(redirect_as_asked), Refusing::new(), client());
    assert_eq!(earlier(&client.get(server.url("/")).succeed()), [""; 0]);

    let urls = ["/301?/307?/end", "/307?/end"].map(|path| server.url(path));
    let with_login = urls[0].replace("://", "://me:hunter2@");
    assert_eq!(earlier(&client.get(with_login).succeed()), urls);
    let streamed = block_on(client.get(&urls[0]).send_streaming()).unwrap();
    assert_eq!(earlier(streamed.info()), urls);
    let error = client.get(&urls[0]).max_redirects(1).fail();
    assert_eq!(earlier(error.info()), urls[..1]);

    let to_dead = server.url(&format!("/302?{}", dead.url("/")));
    assert_eq!(earlier(client.get(&to_dead).fail().info()), [to_dead]);
}

#[test]
fn a_loop_is_counted_whole_and_listed_in_part() {
    let server = Server::replying(|_| redirect(302, "/again"));
    let error = client().get(server.url("/first")).max_redirects(120).fail();
    let (info, urls) = (error.info(), earlier(error.info()));
    assert_eq!((error.kind(), info.redirects, urls.len()), (ErrorKind::Redirect, 120, 100));
    assert_eq!(urls[0], server.url("/first"));
}

#[test]
fn a_referer_is_sent_on_demand_and_shows_another_origin_no_path() {
    let [home, other] = [(); 2].map(|()| Server::replying(redirect_as_asked));
    let referer = |server| last_request(server).header("referer").map(str::to_owned);
    let near = home.url("/302?/end");
    client().get(&near).fetch();
    assert_eq!(referer(&home), None);

    let client = builder().referer(true).launch();
    client.get(near.replace("://", "://me:hunter2@")).header("Referer", "mine").fetch();
    assert_eq!(referer(&home), Some(near));
    client.get(home.url(&format!("/{}/302?/end", "long".repeat(1024)))).fetch();
    assert_eq!(referer(&home), Some(home.url("/")));
    client.get(home.url(&format!("/302?/secret/302?{}", other.url("/end")))).fetch();
    assert_eq!(referer(&other), Some(home.url("/")));
}
