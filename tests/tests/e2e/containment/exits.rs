//! A process ends with the status that it means, whatever its other threads are doing.

#![cfg(target_os = "linux")]

use std::process::Command;

use freshet_tests::{Library, Port, Server, freshet_binary};

#[test]
fn no_library_is_torn_down_under_running_threads() {
    let library = Library::compile(include_str!("exit_handler.c"));
    let status_of = |command: &mut Command| {
        command.env("LD_PRELOAD", library.path()).output().unwrap().status.code()
    };
    assert_eq!(status_of(&mut Command::new("true")), Some(99), "the handler is in place");

    let mut server = Server::options().env("LD_PRELOAD", library.path().display()).start();
    assert_eq!(server.terminate().code(), Some(0));

    let closed = Port::reserve();
    let mut failing = Command::new(freshet_binary());
    failing.args(["healthcheck", "--http-listen", &closed.to_string()]);
    assert_eq!(status_of(&mut failing), Some(1));
}
