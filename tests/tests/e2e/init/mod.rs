//! `--init`: a file that runs at every start, and is edited between them.

mod edits;
mod outages;

use freshet_tests::{Scratch, Server, ServerOptions, Sql};

/// A server that is started with one version of its file after another.
struct Deployment {
    server: Server,
    files: Scratch,
}

impl Deployment {
    fn start(script: &str, variables: &[(&str, &str)]) -> (Deployment, Sql) {
        let files = Scratch::new("init");
        let server = options(&files, script, variables).start();
        let sql = server.client();
        (Deployment { server, files }, sql)
    }

    /// Kills the server, and starts it with this file.
    #[track_caller]
    fn deploy(&mut self, script: &str, variables: &[(&str, &str)]) -> Sql {
        // Of a cluster, `restart` may kill another node than the one that reads the file.
        self.server.launch_with(options(&self.files, script, variables));
        self.server.wait_until_healthy();
        self.server.client()
    }

    /// The last line of the log of a server that must refuse this file.
    #[track_caller]
    fn refusal(&mut self, script: &str) -> String {
        self.files.write("pipeline.sql", script);
        self.server.restart_refused().log.lines().last().unwrap().to_owned()
    }
}

fn options(files: &Scratch, script: &str, variables: &[(&str, &str)]) -> ServerOptions {
    let options = Server::options().flag("--init", files.write("pipeline.sql", script).display());
    variables.iter().fold(options, |options, (name, value)| options.env(name, value))
}
