//! `#[annotate]` and `FutureExt`.

use nvtx::{FutureExt, annotate};
use nvtx_tests::{block_on, poll_once, program};
use nvtx_tool::{Kind, capture};
use std::error::Error;
use std::fmt::Display;

static IO: nvtx::Domain = nvtx::Domain::new("io");

/// Is pending once.
async fn pause() {
    let mut polled = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut polled, true) {
            std::task::Poll::Ready(())
        } else {
            std::task::Poll::Pending
        }
    })
    .await;
}

struct Parser(u32);

impl Parser {
    #[annotate]
    fn parse<T: AsRef<str>>(&self, text: T) -> Result<impl Display + use<T>, Box<dyn Error>> {
        #![allow(clippy::needless_return)]
        if text.as_ref().is_empty() {
            return Ok(0);
        }
        Ok(self.0 + text.as_ref().parse::<u32>()?)
    }

    #[annotate]
    async fn parse_later(
        &self,
        text: impl AsRef<str>,
    ) -> Result<Box<dyn Display + Send>, Box<dyn Error>> {
        pause().await;
        Ok(Box::new(self.0 + text.as_ref().parse::<u32>()?))
    }
}

#[annotate(domain: IO, color: nvtx::Color::RED, payload: bytes.len(), "upload {shard}")]
async fn upload(shard: u32, bytes: Vec<u8>, count: std::cell::Cell<u8>) -> impl Display {
    pause().await;
    bytes.into_iter().sum::<u8>() + count.get()
}

#[test]
fn functions_are_named_after_their_path_and_return_as_written() {
    let seen = capture(|| {
        let results =
            ["", "2", "x"].map(|text| Parser(1).parse(text).ok().map(|sum| sum.to_string()));
        assert_eq!(results, [Some("0".into()), Some("3".into()), None]);
        assert_eq!(
            block_on(Parser(1).parse_later("2")).unwrap().to_string(),
            "3"
        );
    });
    let counts = ["parse", "parse_later"]
        .map(|name| seen.all(&format!("client::annotate::Parser::{name}")).len());
    assert_eq!(counts, [3, 2], "{:?}", seen.names());
    assert!(
        seen.is_balanced() && seen.records.iter().all(|record| record.registered),
        "{seen:?}"
    );
}

#[test]
fn an_async_fn_covers_each_poll_with_its_keys_and_stays_send() {
    fn sendable<T: Send>(value: T) -> T {
        value
    }
    let seen = capture(|| {
        let mut future = std::pin::pin!(sendable(upload(7, vec![1, 2], 3.into())));
        assert!(
            poll_once(future.as_mut()).is_none(),
            "it finished at its first poll"
        );
        nvtx::mark!("between");
        assert_eq!(poll_once(future).unwrap().to_string(), "6");
    });
    assert_eq!(seen.outline(), "upload 7 between upload 7");
    for poll in seen.all("upload 7") {
        assert_eq!(
            (poll.kind, poll.domain, poll.color, &poll.payload),
            (Kind::Scope, "io", Some(0xFFFF_0000), &Some(2.into()))
        );
    }
}

#[test]
fn panics_keep_their_file_and_line() {
    const LINE: u32 = line!();
    #[annotate("named")]
    fn sync() {
        panic!("sync");
    }
    #[annotate(category: 1)]
    async fn polled() {
        panic!("async");
    }
    let outcome = program(|| {
        let seen = capture(|| {
            assert!(
                std::panic::catch_unwind(sync).is_err()
                    && std::panic::catch_unwind(|| block_on(polled())).is_err(),
                "a panic was swallowed"
            )
        });
        assert!(seen.is_balanced() && seen.records.len() == 2, "{seen:?}");
    })
    .env("RUST_BACKTRACE", "1")
    .run();
    for line in [LINE + 3, LINE + 7] {
        // In the message and, where there are line tables that can be read, in the backtrace.
        let mentions = outcome
            .stderr
            .matches(&format!("annotate.rs:{line}:"))
            .count();
        assert!(
            mentions
                >= if cfg!(all(unix, debug_assertions)) {
                    2
                } else {
                    1
                },
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn a_futures_range_runs_from_first_poll_to_completion_or_cancellation() {
    let seen = capture(|| {
        let long = "n".repeat(100);
        let mut finished = std::pin::pin!(pause().nvtx_polls(&long).nvtx_range("finished"));
        let mut cancelled = Box::pin(pause().nvtx_range("cancelled"));
        drop(pause().nvtx_range("never polled"));
        nvtx::mark!("made");
        poll_once(cancelled.as_mut());
        block_on(finished.as_mut());
        nvtx::mark!("completed");
        drop(cancelled);
    });
    assert_eq!(
        seen.outline().replace(&"n".repeat(100), "poll"),
        "made cancelled finished poll poll completed"
    );
    let completed = Some(seen.one("completed").start);
    assert!(
        seen.is_balanced()
            && seen.one("finished").end <= completed
            && completed <= seen.one("cancelled").end,
        "{seen:?}"
    );
}
