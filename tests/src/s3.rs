//! A real server with the API of S3: SeaweedFS, with one user and one bucket.

use std::process::Command;

use crate::http;
use crate::installed::require;
use crate::port::Port;
use crate::process::{Process, Scratch};

/// The servers in its one process. Each has a port for HTTP, and one for gRPC.
const PARTS: [&str; 4] = ["master", "volume", "filer", "s3"];

/// An S3 server, which checks signatures.
pub struct S3 {
    _process: Process,
    _scratch: Scratch,
    ports: [[Port; 2]; 4],
}

impl S3 {
    /// The one bucket.
    pub const BUCKET: &str = "backups";
    /// The user's key.
    pub const KEY: &str = "freshet";
    /// The user's secret, distinctive enough to search logs for.
    pub const SECRET: &str = "s3-secret-91c4";

    /// Starts an empty server, or gives `None` if it is not installed.
    pub fn start() -> Option<S3> {
        let mut command = Command::new(require("s3")?);
        let (scratch, ports) =
            (Scratch::new("s3"), PARTS.map(|_| [(); 2].map(|()| Port::reserve())));
        let user = serde_json::json!({
            "name": "freshet",
            "credentials": [{ "accessKey": S3::KEY, "secretKey": S3::SECRET }],
            "actions": ["Read", "Write", "List"],
        });
        scratch.write("users.json", serde_json::json!({ "identities": [user] }).to_string());
        command.current_dir(scratch.path()).args([
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.peers=none",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=64",
            "-volume.minFreeSpace=0",
            "-filer.localSocket=filer.sock",
            "-s3",
            "-s3.config=users.json",
            "-s3.localSocket=s3.sock",
            "-s3.port.iceberg=0",
        ]);
        for (part, [http, grpc]) in PARTS.iter().zip(&ports) {
            command.arg(format!("-{part}.port={}", http.number()));
            command.arg(format!("-{part}.port.grpc={}", grpc.number()));
        }
        let mut process = Process::spawn(&mut command, &scratch.join("log"));
        process.wait_until_ready("SeaweedFS", || ports[3][0].accepts_connections());
        let s3 = S3 { _process: process, _scratch: scratch, ports };
        assert_eq!(s3.ask_filer("POST", ""), 201, "could not create a bucket");
        Some(s3)
    }

    /// The port of its S3 API on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.ports[3][0].number()
    }

    /// The URL of that.
    pub fn url(&self) -> String {
        format!("http://{}", self.ports[3][0])
    }

    /// Whether the bucket has this key.
    pub fn has(&self, key: &str) -> bool {
        self.ask_filer("HEAD", key) == 200
    }

    /// Removes a key.
    pub fn remove(&self, key: &str) {
        assert_eq!(self.ask_filer("DELETE", key), 204);
    }

    /// The filer shows a bucket as a directory, and wants no signature.
    fn ask_filer(&self, method: &str, key: &str) -> u16 {
        let url = format!("http://{}/buckets/{}/{key}", self.ports[2][0], S3::BUCKET);
        http::send(method, &url, None, "").expect("the filer did not answer").0
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        // No flag says where these go.
        for (part, [_, grpc]) in PARTS.iter().zip(&self.ports) {
            let _ =
                std::fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{}.sock", grpc.number()));
        }
    }
}
