//! Logs the outbound client in, and does so again before its session ends (KIP-368).

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use tokio::time::Instant;

use super::{Client, ClientError};
use crate::security::sasl::Login;

/// The part of a session after which it is renewed.
const RENEWAL: f64 = 0.8;
const LONGEST_SESSION: Duration = Duration::from_hours(365 * 24);

/// Gives the time to log in again, if the session has an end.
pub async fn log_in(client: &mut Client, login: &Login) -> Result<Option<Instant>, ClientError> {
    let (began, mechanism) = (Instant::now(), login.mechanism);
    let failed = |why: String| ClientError::Login { user: login.user.clone(), why };
    let request = SaslHandshakeRequest::default().with_mechanism(mechanism.name().into());
    let answer = client.call_as_is(&request, 1..=1, Duration::ZERO).await?;
    match ResponseError::try_from_code(answer.error_code) {
        None => {}
        Some(ResponseError::UnsupportedSaslMechanism) => {
            let offered: Vec<_> = answer.mechanisms.iter().take(8).map(|it| quoted(it)).collect();
            return Err(failed(format!("it offers {}, and not {mechanism}", offered.join(", "))));
        }
        Some(error) => return Err(failed(format!("it answers {error}; has that port SASL?"))),
    }
    let (mut attempt, mut message) = login.begin();
    loop {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let answer = client.call_as_is(&request, 0..=2, Duration::ZERO).await?;
        if let Some(error) = ResponseError::try_from_code(answer.error_code) {
            let said = quoted(answer.error_message.as_deref().unwrap_or_default());
            return Err(failed(format!("it answers {error}: {said}")));
        }
        let next = login.advance(attempt, &answer.auth_bytes).await;
        let Some(next) = next.map_err(|why| failed(why.to_string()))? else {
            let millis = u64::try_from(answer.session_lifetime_ms).ok().filter(|it| *it > 0);
            let lifetime = millis.map(|it| Duration::from_millis(it).min(LONGEST_SESSION));
            return Ok(lifetime.map(|lifetime| began + lifetime.mul_f64(RENEWAL)));
        };
        (attempt, message) = next;
    }
}

/// The server's own words, fit for a log line.
fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(200)])
}
