//! A throwaway certificate authority, with certificates for the broker and for one client.

use std::process::Command;

use crate::process::{Scratch, run};

const CONFIGURATION: &str = "\
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[broker]
subjectAltName = DNS:localhost, IP:127.0.0.1
[client]
extendedKeyUsage = clientAuth
";

/// Writes `ca.crt`, `client.crt`, `client.key` and the broker's key store, `broker.pem`.
pub(crate) fn generate(scratch: &Scratch) {
    scratch.write("openssl.cnf", CONFIGURATION);
    let openssl = |arguments: &str| {
        run(Command::new("openssl").current_dir(scratch.path()).args(arguments.split_whitespace()))
    };
    let request = |name: &str| {
        format!(
            "req -config openssl.cnf -sha256 -newkey rsa:2048 -nodes -keyout {name}.key
             -subj /CN=freshet-test-{name}"
        )
    };
    openssl(&format!("{} -x509 -days 7 -extensions ca -out ca.crt", request("ca")));
    for (serial, name) in [(1, "broker"), (2, "client")] {
        openssl(&format!("{} -out {name}.csr", request(name)));
        openssl(&format!(
            "x509 -req -sha256 -days 7 -in {name}.csr -CA ca.crt -CAkey ca.key -set_serial {serial}
             -extfile openssl.cnf -extensions {name} -out {name}.crt"
        ));
    }
    let read = |name| std::fs::read(scratch.join(name)).expect("openssl wrote this file");
    scratch.write("broker.pem", [read("broker.key"), read("broker.crt")].concat());
}
