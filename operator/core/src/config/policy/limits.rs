//! The numeric limits and word lists that the rules use: the defaults, overridden by a StreamPolicy's `limits`.

use weir_crds::FOREVER;

use crate::domain::text::split_words;

/// The default suffixes of field names that indicate personal data.
pub const PERSONAL_FIELDS: &[&str] = &[
    "email",
    "phone",
    "telephone",
    "mobile",
    "msisdn",
    "firstName",
    "lastName",
    "middleName",
    "fullName",
    "givenName",
    "familyName",
    "surname",
    "customerName",
    "street",
    "streetAddress",
    "homeAddress",
    "postalAddress",
    "billingAddress",
    "shippingAddress",
    "deliveryAddress",
    "addressLine",
    "postalCode",
    "postcode",
    "zipCode",
    "ipAddress",
    "dateOfBirth",
    "birthDate",
    "birthday",
    "dob",
    "ssn",
    "socialSecurity",
    "passport",
    "nationalId",
    "taxId",
    "driversLicense",
    "iban",
    "creditCard",
    "cardNumber",
];

/// A StreamPolicy's `limits` with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyLimits {
    pub min_topic_segments: i32,
    pub min_replication_factor: i32,
    pub min_insync_replicas: i32,
    pub max_partitions_per_object: i64,
    pub max_message_bytes: i64,
    /// The value for `retention.bytes`; -1 means no limit.
    pub retention_bytes: i64,
    pub min_attempts: i32,
    pub max_attempts: i32,
    pub max_lag: i64,
    pub max_dead_letters_per_hour: i64,
    pub required_envelope: Vec<String>,
    pub recommended_envelope: Vec<String>,
    /// Each entry is in lower case, without separators between its words.
    pub personal_fields: Vec<String>,
    pub past_tense_words: Vec<String>,
    pub shared_accounts: Vec<String>,
}

impl PolicyLimits {
    pub fn new(overrides: weir_crds::Limits) -> Self {
        let or_default = |list: Option<Vec<String>>, default: &[&str]| {
            list.unwrap_or_else(|| default.iter().map(|word| (*word).to_owned()).collect())
        };
        let recommended: &[&str] = if overrides.envelope.is_some() { &[] } else { &["aggregateType", "aggregateId"] };
        Self {
            min_topic_segments: overrides.min_topic_segments.unwrap_or(2),
            min_replication_factor: overrides.min_replicas.unwrap_or(3),
            min_insync_replicas: overrides.min_in_sync_replicas.unwrap_or(2),
            max_partitions_per_object: overrides.max_partitions_per_object.unwrap_or(5_000),
            max_message_bytes: overrides.max_message_size.and_then(|size| size.parse_bytes().ok()).unwrap_or(1 << 20),
            retention_bytes: overrides.retention_bytes.and_then(|size| size.parse_bytes().ok()).unwrap_or(FOREVER),
            min_attempts: overrides.min_attempts.unwrap_or(3),
            max_attempts: overrides.max_attempts.unwrap_or(5),
            max_lag: overrides.max_lag.unwrap_or(1_000_000),
            max_dead_letters_per_hour: overrides.max_dead_letters_per_hour.unwrap_or(1_000),
            required_envelope: or_default(overrides.envelope, &["eventId", "eventType", "occurredAt"]),
            recommended_envelope: or_default(overrides.recommended_envelope, recommended),
            personal_fields: or_default(overrides.personal_fields, PERSONAL_FIELDS)
                .iter()
                .map(|name| split_words(name).concat())
                .collect(),
            past_tense_words: overrides.past_tense_words.iter().map(|word| word.to_lowercase()).collect(),
            shared_accounts: or_default(overrides.shared_accounts, &["default"]),
        }
    }
}
