//! The spec fields that can't be edited. The CRDs enforce them with CEL rules, and the commands check them offline.

/// A spec field that identifies an object's Kafka resources.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum ImmutableField {
    Topic,
    Group,
    ServiceAccount,
    Cluster,
}

impl ImmutableField {
    pub const OF_STREAM: [Self; 2] = [Self::Topic, Self::Cluster];
    pub const OF_SUBSCRIPTION: [Self; 3] = [Self::Topic, Self::Group, Self::Cluster];
    pub const OF_ACCOUNT: [Self; 2] = [Self::ServiceAccount, Self::Cluster];

    /// The field's key in `spec`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
