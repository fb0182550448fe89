//! AWS Signature Version 4, for a form that is posted. Older releases of `curl` cannot do it.

use hmac::{Hmac, Mac};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::account::{Account, Credentials};

/// The headers of the request, its signature among them.
pub(super) fn headers(
    account: &Account,
    who: &Credentials,
    body: &str,
    at: Timestamp,
) -> Vec<String> {
    let (time, (host, path)) = (at.strftime("%Y%m%dT%H%M%SZ").to_string(), account.host_and_path());
    let mut signed = vec![
        ("content-type", "application/x-www-form-urlencoded; charset=utf-8"),
        ("host", host),
        ("x-amz-date", &time),
    ];
    signed.extend(who.session_token.as_deref().map(|token| ("x-amz-security-token", token)));
    let names = Vec::from_iter(signed.iter().map(|(name, _)| *name)).join(";");
    let mut lines = Vec::from_iter(signed.iter().map(|(name, value)| format!("{name}:{value}")));
    let request =
        format!("POST\n{path}\n\n{}\n\n{names}\n{:x}", lines.join("\n"), Sha256::digest(body));
    let parts = [&time[..8], &account.region, "ec2", "aws4_request"];
    let scope = parts.join("/");
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{:x}", Sha256::digest(request));
    let mac = |key: &[u8], text: &str| {
        let keyed = Hmac::<Sha256>::new_from_slice(key).expect("a key may have any length");
        keyed.chain_update(text).finalize().into_bytes()
    };
    let secret = format!("AWS4{}", who.secret_access_key).into_bytes();
    let signature = mac(&parts.iter().fold(secret, |key, part| mac(&key, part).to_vec()), &text);
    lines.push(format!(
        "authorization: AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={signature:x}",
        who.access_key_id
    ));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected signature is botocore's.
    #[test]
    fn a_request_with_a_port_a_path_and_a_token_is_signed_as_by_the_sdk() {
        let url = "https://cloud.example:8773/services/compute/".to_owned();
        let account = Account { url, region: "lab-1".into(), profile: None };
        let who = Credentials {
            access_key_id: "id".into(),
            secret_access_key: "secret".into(),
            session_token: Some("to+ken=".into()),
        };
        let headers = headers(&account, &who, "Action=A&B=%2F", Timestamp::UNIX_EPOCH);
        assert!(
            headers[4].ends_with(
                "Signature=54464ef9cd499feb7aed8102367c3fe25b1e7bc06f1358820d9e20365e296b98"
            ),
            "{headers:?}"
        );
    }
}
