//! The methods that give a client or a lane its hooks.

/// Defines them for a builder that has the `shared_setters`.
macro_rules! hook_setters {
    ($builder:ident) => {
        const _: () = {
            use std::sync::Arc;
            use std::time::Duration;

            use crate::api::refresh::Refresh;
            use crate::hooks::{AttemptHead, Authenticator, Hooks, Redirect};
            use crate::message::{BoxError, ResponseHead, Url};

            /// Hooks. Each runs on a reactor, so it must not block, and a panic in it fails its
            /// request. Those of one kind run in the order in which they were added, a lane's after
            /// its client's.
            impl $builder {
                /// Adds a hook that may read and change the head of each attempt, just before it is
                /// written: the first try, a redirect's hop, a replay, a retry or a hedge's copy.
                ///
                /// After `Err` the attempt is not sent, and the request fails with
                /// [`ErrorKind::Hook`](crate::ErrorKind::Hook). What the hook adds does not follow
                /// a redirect to another origin, unless it uses [`AttemptHead::for_any_origin`].
                ///
                /// ```no_run
                /// # fn sign(_: &str, _: &[u8]) -> String { String::new() }
                /// let builder = moorline::Client::builder().before_attempt(|attempt| {
                ///     let body = attempt.body().ok_or("a stream cannot be signed")?;
                ///     let signature = sign(attempt.url().path_and_query(), body);
                ///     Ok(attempt.set_header("x-signature", signature)?)
                /// });
                /// ```
                pub fn before_attempt(
                    self,
                    hook: impl Fn(&mut AttemptHead) -> Result<(), BoxError> + Send + Sync + 'static,
                ) -> Self {
                    self.edit_hooks(|hooks| hooks.before_attempt.push(Arc::new(hook)))
                }

                /// Adds a hook that sees the head of each final response as it came, with the
                /// attempt that it answers. That includes redirects, 401s and responses that are
                /// retried.
                pub fn on_head(
                    self,
                    hook: impl Fn(&AttemptHead, &ResponseHead<'_>) + Send + Sync + 'static,
                ) -> Self {
                    self.edit_hooks(|hooks| hooks.on_head.push(Arc::new(hook)))
                }

                /// Adds a hook that sees each 1xx head that comes before a response, such as
                /// `103 Early Hints`.
                pub fn on_interim(
                    self,
                    hook: impl Fn(&AttemptHead, &ResponseHead<'_>) + Send + Sync + 'static,
                ) -> Self {
                    self.edit_hooks(|hooks| hooks.on_interim.push(Arc::new(hook)))
                }

                /// Adds a hook that decides a redirect, given the URL that it leads to. After `Err`
                /// the request fails with [`ErrorKind::Hook`](crate::ErrorKind::Hook).
                ///
                /// The hook can only narrow what is followed. After [`Redirect::Follow`] the next
                /// hook is asked, `max_redirects` holds, HTTPS does not lead to HTTP, and secrets
                /// stay behind. A redirect that would be the response anyway is not asked about.
                ///
                /// ```no_run
                /// use moorline::Redirect;
                ///
                /// let builder = moorline::Client::builder().on_redirect(|attempt, _head, target| {
                ///     let stays = target.host() == attempt.url().host();
                ///     Ok(if stays { Redirect::Follow } else { Redirect::Return })
                /// });
                /// ```
                pub fn on_redirect(
                    self,
                    hook: impl Fn(&AttemptHead, &ResponseHead<'_>, &Url) -> Result<Redirect, BoxError>
                    + Send
                    + Sync
                    + 'static,
                ) -> Self {
                    self.edit_hooks(|hooks| hooks.on_redirect.push(Arc::new(hook)))
                }

                /// Sets the hook that answers a 401 with new credentials, in place of any earlier
                /// one. It may take its [`Refresh`] to another thread, and answer from there.
                ///
                /// It is called once for all of an origin's requests that were sent before its
                /// answer. They wait without a connection, and are then sent once more. Later
                /// requests to that origin have the credentials from the start.
                ///
                /// A request that has an `Authorization` of its own is left alone, and so is one
                /// on a [foreign](AttemptHead::is_foreign) origin.
                ///
                /// ```no_run
                /// # fn log_in() -> std::io::Result<String> { Ok(String::new()) }
                /// let builder = moorline::Client::builder().on_unauthorized(|attempt, _head, refresh| {
                ///     if attempt.url().host() != "api.example.com" {
                ///         return refresh.decline();
                ///     }
                ///     std::thread::spawn(move || match log_in() {
                ///         Ok(token) => refresh.bearer_auth(token),
                ///         Err(error) => refresh.fail(error),
                ///     });
                /// });
                /// ```
                pub fn on_unauthorized(
                    self,
                    hook: impl Fn(&AttemptHead, &ResponseHead<'_>, Refresh) + Send + Sync + 'static,
                ) -> Self {
                    let authenticator = Authenticator {
                        hook: Arc::new(move |attempt, head, ticket, asker| {
                            hook(attempt, head, Refresh { ticket, asker })
                        }),
                        credentials: Arc::default(),
                    };
                    self.edit_hooks(|hooks| {
                        hooks.clear_login();
                        hooks.authenticator = Some(authenticator);
                    })
                }

                /// How long an [`on_unauthorized`](Self::on_unauthorized) hook may take to answer.
                /// Then the requests that wait fail, and the next 401 calls it anew. The default
                /// is 30 s.
                pub fn refresh_timeout(self, timeout: Duration) -> Self {
                    self.edit_hooks(move |hooks| hooks.refresh_timeout = timeout)
                        .not_zero("refresh_timeout", timeout)
                }

                fn edit_hooks(self, edit: impl FnOnce(&mut Hooks) + Send + Sync + 'static) -> Self {
                    self.edit(|it| it.config.options.change_hooks(edit))
                }
            }

            #[cfg(feature = "digest")]
            impl $builder {
                /// Answers Digest challenges as this user, in place of a default `Authorization` and
                /// of an earlier [`on_unauthorized`](Self::on_unauthorized) hook.
                ///
                /// An origin's first request gets a 401 and is sent again, and later ones answer
                /// from the start. A request that has an `Authorization` of its own is left alone,
                /// and so is one on a [foreign](AttemptHead::is_foreign) origin. Without a
                /// [`base_url`](Self::base_url), any server that a request names is answered.
                ///
                /// A lane that has a secret default header, TLS settings or a Unix socket of its own
                /// does not inherit the login.
                pub fn digest_auth(self, user: &str, password: &str) -> Self {
                    use crate::hooks::digest::{Digest, Scope};

                    let digest = Digest::new(user, password, Scope::Client);
                    self.edit_hooks(|hooks| hooks.set_digest(digest))
                }
            }

            #[cfg(feature = "cookies")]
            use crate::hooks::cookies::{CookieStore, Jar};

            /// Cookies. The last of these calls counts.
            #[cfg(feature = "cookies")]
            impl $builder {
                /// Whether to keep the cookies that servers set in a new [`Jar`], and send them
                /// back. The default is false.
                ///
                /// A lane shares its client's store. One that has a secret default header, TLS
                /// settings, a Unix socket or a login of its own gets a new jar instead.
                pub fn cookie_store(self, enabled: bool) -> Self {
                    let jar = enabled.then(|| Arc::new(Jar::new()) as _);
                    self.edit(|it| it.config.options.set_cookie_store(jar))
                }

                /// Keeps cookies in `store`: a [`Jar`] that you seed, read or share, or a
                /// [`CookieStore`] of your own.
                pub fn cookie_provider(self, store: Arc<dyn CookieStore>) -> Self {
                    self.edit(|it| it.config.options.set_cookie_store(Some(store)))
                }
            }
        };
    };
}
pub(super) use hook_setters;
