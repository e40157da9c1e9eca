//! In TLS 1.3 a server judges the client's certificate after the client's handshake has ended.

use std::sync::Arc;

use moorline::tls::TlsConfig;
use moorline::{CloseReason, Delivery, ErrorKind, Phase, ResponseExt};
use moorline_tests::{
    AUTHORITY, Audited, Authority, Fetch, Gate, Identity, Server, audited, builder, cause,
    echo_target, eventually, failure, https_url, ms, scenario, verdict,
};
use rustls::ServerConfig;

/// A client waits for the verdict in proportion to the handshake's time, so a slow handshake makes
/// up for a busy machine.
fn unhurried(config: Arc<ServerConfig>) -> Server {
    Server::start(move |mut peer| {
        peer.delay(ms(300))?;
        peer.start_tls(&config)?;
        echo_target(peer)
    })
}

fn showing(identity: &Identity) -> TlsConfig {
    let trust = TlsConfig::builder().system_roots(false).add_roots_pem(AUTHORITY.pem());
    trust.identity_pem(&identity.certificate_pem, &identity.key_pem).build().unwrap()
}

#[test]
fn a_server_that_rejects_our_certificate_or_the_lack_of_one_fails_the_dial() {
    scenario(|| {
        let server = unhurried(AUTHORITY.server().tls_requiring_clients_of(&AUTHORITY));
        let url = &https_url(&server, "/");
        for tls in [AUTHORITY.trust(), showing(&Authority::new().client("stranger"))] {
            let client = Audited::new(builder().tls(tls));
            for error in [failure(client.warm_up(url, 1)), client.post(url).fail()] {
                assert_eq!(verdict(&error), (ErrorKind::Tls, Phase::Tls, Delivery::NotSent));
                assert!(matches!(cause(&error), Some(rustls::Error::AlertReceived(_))), "{error}");
            }
            client.set_min_idle(url, 1).unwrap();
            eventually(|| client.stats().counters.failed_dials >= 4);
            assert_eq!(client.stats().counters.closes.get(CloseReason::ClosedByPeer), 0);
        }
        Audited::new(builder().tls(showing(&AUTHORITY.client("us")))).get(url).fetch();
    });
}

#[test]
fn a_server_that_accepts_in_silence_is_waited_for_once_and_one_that_does_not_ask_never() {
    scenario(|| {
        let identity = AUTHORITY.server();
        for (config, waits) in [
            (identity.tls(), [false; 2]),
            (identity.tls_inviting_clients_of(&AUTHORITY), [true, false]),
        ] {
            let mut config = Arc::unwrap_or_clone(config);
            config.send_tls13_tickets = 0;
            let (server, client) = (unhurried(config.into()), audited());
            let has_waited = |()| {
                let request = client.get(https_url(&server, "/")).closing();
                request.fetch().info().timings.tls > ms(800)
            };
            assert_eq!([(); 2].map(has_waited), waits);
        }
    });
}

#[test]
fn a_server_that_begins_to_reject_us_is_waited_for_again() {
    scenario(|| {
        let (is_strict, identity) = (Gate::new(), AUTHORITY.server());
        let server = Server::start({
            let is_strict = is_strict.clone();
            move |mut peer| {
                peer.start_tls(&match is_strict.is_open() {
                    true => identity.tls_requiring_clients_of(&AUTHORITY),
                    false => identity.tls_inviting_clients_of(&AUTHORITY),
                })?;
                echo_target(peer)
            }
        });
        let (client, url) = (audited(), &https_url(&server, "/"));
        client.get(url).closing().fetch();

        is_strict.open();
        assert_eq!(client.post(url).fail().kind(), ErrorKind::Tls);
        assert_eq!(failure(client.warm_up(url, 1)).kind(), ErrorKind::Tls);
    });
}
