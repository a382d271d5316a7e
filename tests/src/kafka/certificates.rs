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
[misnamed]
subjectAltName = DNS:elsewhere.invalid
[client]
extendedKeyUsage = clientAuth
";

/// Writes `ca.crt`, `client.crt`, `client.key` and the broker's key store, `broker.pem`. Also
/// `misnamed.crt`, which is for the broker's key but another host.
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
    for name in ["broker", "client"] {
        openssl(&format!("{} -out {name}.csr", request(name)));
    }
    for (serial, key, name) in
        [(1, "broker", "broker"), (2, "client", "client"), (3, "broker", "misnamed")]
    {
        openssl(&format!(
            "x509 -req -sha256 -days 7 -in {key}.csr -CA ca.crt -CAkey ca.key -set_serial {serial}
             -extfile openssl.cnf -extensions {name} -out {name}.crt"
        ));
    }
    let read = |name| std::fs::read(scratch.join(name)).expect("openssl wrote this file");
    scratch.write("broker.pem", [read("broker.key"), read("broker.crt")].concat());
}
