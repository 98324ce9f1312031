//! The examples' downloads, from a mock of the hub.

#[path = "../../examples/shared/hub.rs"]
mod downloader;
mod server;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use tempfile::{TempDir, tempdir};

use self::downloader::Repository;
use self::server::{Reply, Request, Server};

const INDEX: (&str, &str) =
    ("model.safetensors.index.json", r#"{"weight_map": {"a": "one", "b": "./two", "c": "one"}}"#);
const OFFLINE: [(&str, &str); 1] = [("HF_HUB_OFFLINE", "True")];

/// What the hub answers for `org/model`, whose `main` is `newest`, if its commit has these files.
fn answer(request: &Request, newest: &str, files: &[(&str, &str)]) -> Reply {
    let Some(rest) = request.path.strip_prefix("/org/model/resolve/") else { return Reply::new(401, "") };
    let (revision, name) = rest.split_once('/').unwrap();
    let reply = match files.iter().find(|(listed, _)| *listed == name) {
        Some((_, body)) => {
            let etag: String = body.chars().filter(char::is_ascii_alphanumeric).collect();
            Reply::new(200, body).with("etag", &format!("W/\"{etag}\""))
        }
        None => Reply::new(404, "").with("x-error-code", "EntryNotFound"),
    };
    reply.with("x-repo-commit", if revision == "main" { newest } else { revision })
}

fn hub(files: &'static [(&str, &str)]) -> Server {
    Server::new(|request| answer(request, "c1", files))
}

fn open_named(name: &str, server: &Server, home: &TempDir, more: &[(&str, &str)]) -> Repository {
    let usual = [("HF_ENDPOINT", &*server.url), ("HF_HOME", home.path().to_str().unwrap())];
    let variable = |name: &str| more.iter().chain(&usual).find(|(key, _)| *key == name).map(|pair| pair.1.to_owned());
    Repository::open_with(name, variable).unwrap()
}

fn open(server: &Server, home: &TempDir, more: &[(&str, &str)]) -> Repository {
    open_named("org/model", server, home, more)
}

fn cached(home: &TempDir, path: &str) -> PathBuf {
    home.path().join("hub/models--org--model").join(path)
}

#[track_caller]
fn text(path: anyhow::Result<PathBuf>) -> String {
    fs::read_to_string(path.unwrap()).unwrap()
}

#[track_caller]
fn assert_fails<T>(result: anyhow::Result<T>, cause: &str) {
    let message = format!("{:#}", result.err().expect("an error"));
    assert!(message.contains(cause), "{message}");
}

#[test]
fn files_are_cached_as_python_keeps_them() {
    let server = hub(&[("config.json", "first"), ("sub/a%20b%23.json", "second")]);
    let home = tempdir().unwrap();
    let repository = open(&server, &home, &[]);
    assert_eq!(repository.file("config.json").unwrap(), cached(&home, "snapshots/c1/config.json"));
    let nested = repository.file("sub/a b#.json").unwrap();
    assert_eq!(fs::read_to_string(&nested).unwrap(), "second");
    assert!(cfg!(not(unix)) || fs::read_link(nested).unwrap() == Path::new("../../../blobs/second"));
    assert_eq!(repository.optional_file("other.json").unwrap(), None);
    assert_eq!(fs::read_to_string(cached(&home, "refs/main")).unwrap(), "c1");
    assert!(cached(&home, ".no_exist/c1/other.json").is_file());

    server.requests();
    for (more, requests) in [(&[][..], 1), (&OFFLINE, 0)] {
        let again = open(&server, &home, more);
        assert_eq!(text(again.file("config.json")), "first");
        assert_eq!(text(again.file("sub/a b#.json")), "second");
        assert_eq!(again.optional_file("other.json").unwrap(), None);
        assert_eq!(server.requests().len(), requests);
    }
    assert_fails(repository.file("other.json"), "`org/model` has no other.json at commit c1");
    assert_fails(
        open(&server, &home, &OFFLINE).file("new.json"),
        "no new.json of `org/model`, and HF_HUB_OFFLINE is set",
    );
    assert_fails(open(&server, &tempdir().unwrap(), &OFFLINE).weights(), "it is not cached, and HF_HUB_OFFLINE is set");
    assert!(server.requests().is_empty());
}

#[test]
fn hf_hub_cache_wins_over_hf_home() {
    let (home, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let repository = open(&hub(&[("a", "a")]), &home, &[("HF_HUB_CACHE", elsewhere.path().to_str().unwrap())]);
    assert_eq!(repository.file("a").unwrap(), elsewhere.path().join("models--org--model/snapshots/c1/a"));
}

#[test]
fn all_files_are_of_one_commit_though_main_moves() {
    let has_moved = AtomicBool::new(false);
    let server = Server::new(move |request| {
        let newest = if has_moved.swap(true, Ordering::Relaxed) { "c2" } else { "c1" };
        let is_old = newest == "c1" || request.path.contains("/c1/");
        answer(request, newest, &[("a", if is_old { "old" } else { "new" }), ("b", "same")])
    });
    let home = tempdir().unwrap();
    let first = open(&server, &home, &[]);
    assert_eq!(text(first.file("a")), "old");
    assert_eq!(first.file("b").unwrap(), cached(&home, "snapshots/c1/b"));

    server.requests();
    let second = open(&server, &home, &[]);
    assert_eq!([text(second.file("a")), text(second.file("b"))], ["new", "same"]);
    assert_eq!(server.requests().iter().filter(|request| request.method == "GET").count(), 1);
    assert_eq!(text(open(&server, &home, &OFFLINE).file("a")), "new");
}

#[test]
fn the_token_follows_a_rename_but_does_not_leave_the_hub() {
    let storage = Server::new(|_| Reply::new(200, "large").with("etag", "\"storage\""));
    let location = format!("{}/signed", storage.url);
    let server = Server::new(move |request| match request.path.strip_prefix("/old/name") {
        _ if request.authorization.as_deref() != Some("Bearer made-up") => Reply::new(401, ""),
        Some(rest) => Reply::new(307, "").with("location", &format!("/org/model{rest}")),
        None => {
            let reply = Reply::new(302, "moved away").with("location", &location).with("x-repo-commit", "c1");
            reply.with("x-linked-etag", "\"sum\"").with("x-linked-size", "5")
        }
    });
    let home = tempdir().unwrap();
    assert_fails(open(&server, &home, &[]).weights(), "401 Unauthorized; check the name, and set HF_TOKEN");
    assert_eq!(text(open_named("old/name", &server, &home, &[("HF_TOKEN", "made-up")]).weights()), "large");
    fs::write(home.path().join("token"), "made-up\n").unwrap();
    assert_eq!(text(open(&server, &home, &[]).weights()), "large");
    assert!(cached(&home, "blobs/sum").is_file());
    assert_eq!(Vec::from_iter(storage.requests().into_iter().map(|request| request.authorization)), [None, None]);
}

#[test]
fn shards_come_with_their_index() {
    let server = hub(&[INDEX, ("one", "1"), ("two", "2")]);
    let home = tempdir().unwrap();
    let index = open(&server, &home, &[]).weights().unwrap();
    assert_eq!(["one", "two"].map(|shard| text(Ok(index.with_file_name(shard)))), ["1", "2"]);
    // Python's `snapshot_download` leaves no marks of absent files.
    fs::remove_dir_all(cached(&home, ".no_exist")).unwrap();
    assert_eq!(open(&server, &home, &OFFLINE).weights().unwrap(), index);

    let weights = |files| open(&hub(files), &tempdir().unwrap(), &[]).weights();
    assert_fails(weights(&[INDEX, ("one", "1")]), "lists the shard ./two: `org/model` has no two");
    assert_fails(weights(&[(INDEX.0, r#"{"weight_map": {"a": "../a"}}"#)]), "`../a` is not the name of a file inside");
    assert_fails(weights(&[(INDEX.0, "text")]), "is not an index of shards");
    assert_fails(weights(&[]), "has no model.safetensors or model.safetensors.index.json");
}

#[test]
fn the_cache_stands_in_for_a_hub_that_is_down() {
    let down = Server::new(|_| Reply::new(503, ""));
    let home = tempdir().unwrap();
    assert_fails(open(&down, &home, &[]).optional_file("a"), "503");
    open(&hub(&[("a", "kept")]), &home, &[]).file("a").unwrap();
    let repository = open(&down, &home, &[]);
    assert_eq!(text(repository.file("a")), "kept");
    assert_fails(repository.file("b"), "the hub could not be used");
}

#[test]
fn bad_replies_leave_no_file() {
    let home = tempdir().unwrap();
    let get = |reply: fn(&Request) -> Reply| open(&Server::new(reply), &home, &[]).file("a");
    let shrinking =
        |request: &Request| answer(request, "c1", &[("a", if request.method == "GET" { "ab" } else { "abc" })]);
    assert_fails(get(shrinking), "gave 2 bytes, not 3");
    assert_fails(get(|_| Reply::new(200, "a page")), "names no commit");
    assert_fails(get(|request| answer(request, "../c", &[("a", "a")])), "names no commit");
    assert_fails(get(|_| Reply::new(200, "").with("x-repo-commit", "c1").with("etag", "../a")), "no usable ETag");
    assert_fails(get(|_| Reply::new(302, "").with("location", "/again")), "redirects more than 10 times");
    assert_fails(get(|_| Reply::new(404, "")), "the hub has no such model with a");
    assert_eq!(fs::read_dir(cached(&home, "")).unwrap().count(), 1);
    assert_eq!(fs::read_dir(cached(&home, "blobs")).unwrap().count(), 0);
}

#[test]
fn a_folder_is_read_where_it_is() {
    let folder = tempdir().unwrap();
    let repository = Repository::open_with(folder.path().to_str().unwrap(), |_| None).unwrap();
    fs::write(folder.path().join(INDEX.0), INDEX.1).unwrap();
    fs::write(folder.path().join("one"), "1").unwrap();
    assert_fails(repository.weights(), "` has no two");
    fs::write(folder.path().join("two"), "2").unwrap();
    assert_eq!(repository.weights().unwrap(), folder.path().join(INDEX.0));
    assert_eq!(repository.optional_file("sub/three").unwrap(), None);
    for name in ["./no/such/folder", "a/b/c", "a--b", ""] {
        assert_fails(Repository::open_with(name, |_| None), "is neither a folder nor the name of a model");
    }
}
