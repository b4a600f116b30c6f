//! The table of features: what each is called, who needs it, and whether deltaic supports it.

use std::fmt;

use crate::{Protocol, Result, bail, keys};

/// The versions from which a protocol lists its features by name.
const READER_LISTS: i32 = 3;
pub(crate) const WRITER_LISTS: i32 = 7;

/// A feature that no engine supports, by which a reset locks the table that it is deleting.
pub const RESET_FENCE: &str = "deltaicResetInProgress";

/// How far deltaic supports a feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// Tables with it are read and written.
    Full,
    /// Tables with it are read; writes are refused.
    ReadOnly,
}

/// One row of the table of features.
#[derive(Clone, Copy, Debug)]
pub struct FeatureInfo {
    /// The feature.
    pub feature: Feature,
    /// Its name in the protocol, then other spellings that mean the same.
    pub names: &'static [&'static str],
    /// Whether readers need it too.
    pub reader: bool,
    /// The writer version that implies it, for features older than the lists.
    pub legacy_writer: Option<i32>,
    /// The boolean property that turns it on.
    pub property: Option<&'static str>,
    /// The features that it builds on.
    pub requires: &'static [Feature],
    /// How far deltaic supports it.
    pub support: Support,
}

impl FeatureInfo {
    fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }
}

macro_rules! features {
    ($($feature:ident [$name:literal $(, $alias:literal)*] { $($field:ident: $value:expr),* })+) => {
        /// A table feature that deltaic knows.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Feature {
            $(#[doc = concat!("`", $name, "`.")] $feature,)+
        }

        impl Feature {
            /// Every known feature.
            pub const TABLE: &[FeatureInfo] = &[$(FeatureInfo {
                feature: Feature::$feature,
                names: &[$name $(, $alias)*],
                $($field: $value,)*
                ..WRITER_ONLY
            },)+];
        }
    };
}

const WRITER_ONLY: FeatureInfo = FeatureInfo {
    feature: Feature::AppendOnly,
    names: &[],
    reader: false,
    legacy_writer: None,
    property: None,
    requires: &[],
    support: Support::Full,
};

features! {
    AppendOnly ["appendOnly"] { legacy_writer: Some(2), property: Some(keys::APPEND_ONLY) }
    Invariants ["invariants"] { legacy_writer: Some(2) }
    CheckConstraints ["checkConstraints"] { legacy_writer: Some(3) }
    ChangeDataFeed ["changeDataFeed"] { legacy_writer: Some(4), property: Some(keys::ENABLE_CHANGE_DATA_FEED) }
    GeneratedColumns ["generatedColumns"] { legacy_writer: Some(4) }
    ColumnMapping ["columnMapping"] { reader: true, legacy_writer: Some(5) }
    IdentityColumns ["identityColumns"] { legacy_writer: Some(6) }
    AllowColumnDefaults ["allowColumnDefaults"] {}
    DeletionVectors ["deletionVectors"] { reader: true, property: Some(keys::ENABLE_DELETION_VECTORS) }
    DomainMetadata ["domainMetadata"] {}
    RowTracking ["rowTracking"] { property: Some(keys::ENABLE_ROW_TRACKING), requires: &[Feature::DomainMetadata] }
    TimestampNtz ["timestampNtz"] { reader: true }
    V2Checkpoint ["v2Checkpoint"] { reader: true }
    Clustering ["clustering"] { requires: &[Feature::DomainMetadata] }
    VacuumProtocolCheck ["vacuumProtocolCheck"] { reader: true }
    InCommitTimestamp ["inCommitTimestamp"] { property: Some(keys::ENABLE_IN_COMMIT_TIMESTAMPS) }
    TypeWidening ["typeWidening", "typeWidening-preview"] { reader: true, property: Some(keys::ENABLE_TYPE_WIDENING) }
    VariantType ["variantType", "variantType-preview"] { reader: true }
    VariantShredding ["variantShredding", "variantShredding-preview"] { reader: true, property: Some(keys::ENABLE_VARIANT_SHREDDING), requires: &[Feature::VariantType] }
    IcebergCompatV1 ["icebergCompatV1"] { property: Some(keys::ENABLE_ICEBERG_COMPAT_V1), requires: &[Feature::ColumnMapping] }
    IcebergCompatV2 ["icebergCompatV2"] { property: Some(keys::ENABLE_ICEBERG_COMPAT_V2), requires: &[Feature::ColumnMapping] }
    IcebergCompatV3 ["icebergCompatV3"] { property: Some(keys::ENABLE_ICEBERG_COMPAT_V3), requires: &[Feature::ColumnMapping, Feature::RowTracking] }
    Geospatial ["geospatial", "geospatial-dev"] { reader: true }
    MaterializePartitionColumns ["materializePartitionColumns"] { property: Some(keys::ENABLE_MATERIALIZE_PARTITION_COLUMNS) }
    CheckpointProtection ["checkpointProtection"] {}
    CatalogManaged ["catalogManaged", "catalogOwned-preview"] { reader: true, requires: &[Feature::InCommitTimestamp] }
    Collations ["collations", "collations-preview"] { requires: &[Feature::DomainMetadata], support: Support::ReadOnly }
}

impl Feature {
    /// The feature with this name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::TABLE.iter().find(|info| info.is_named(name)).map(|info| info.feature)
    }

    /// Its row of the table.
    pub fn info(self) -> &'static FeatureInfo {
        &Self::TABLE[self as usize]
    }

    /// Its name in the protocol.
    pub fn name(self) -> &'static str {
        self.info().names[0]
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Protocol {
    fn listed(&self) -> impl Iterator<Item = &String> {
        self.reader_features.iter().chain(&self.writer_features).flatten()
    }

    /// Whether the protocol lists the feature, or has a version that implies it.
    pub fn supports(&self, feature: Feature) -> bool {
        let info = feature.info();
        let implied = match self.min_writer_version {
            WRITER_LISTS.. => false,
            _ if info.reader && self.min_reader_version < 2 => false,
            version => info.legacy_writer.is_some_and(|since| version >= since),
        };
        implied || self.listed().any(|name| info.is_named(name))
    }

    /// The names of all its features, listed or implied, sorted.
    pub fn feature_names(&self) -> Vec<String> {
        let legacy = Feature::TABLE.iter().filter(|info| info.legacy_writer.is_some());
        let implied = legacy.filter(|info| self.supports(info.feature));
        let mut names: Vec<_> =
            implied.map(|info| info.names[0].to_owned()).chain(self.listed().cloned()).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Refuses a table that deltaic would read wrongly.
    pub fn check_readable(&self) -> Result<()> {
        let version = self.min_reader_version;
        if version > READER_LISTS {
            bail!(
                Unsupported,
                "the table needs reader version {version}, and deltaic reads up to {READER_LISTS}; \
                 upgrade deltaic"
            );
        }
        if version == READER_LISTS && self.reader_features.is_none() {
            bail!(Corrupt, "the protocol has reader version {version} but no readerFeatures");
        }
        self.check_is_no_fence()?;
        refuse("read", &self.reader_features, |_| true)
    }

    /// Refuses the protocol by which a reset locks the table that it is deleting.
    pub fn check_is_no_fence(&self) -> Result<()> {
        if self.listed().any(|name| name == RESET_FENCE) {
            bail!(
                Unsupported,
                "the table is being reset; if that reset was interrupted, run it again to finish it"
            );
        }
        Ok(())
    }

    /// Refuses a table that deltaic would damage by writing or vacuuming it.
    pub fn check_writable(&self) -> Result<()> {
        self.check_readable()?;
        let version = self.min_writer_version;
        if version > WRITER_LISTS {
            bail!(
                Unsupported,
                "the table needs writer version {version}, and deltaic writes up to {WRITER_LISTS}; \
                 upgrade deltaic"
            );
        }
        refuse("write", &self.writer_features, |support| support == Support::Full)
    }

    /// Adds a feature and what it builds on, by the least change that keeps all the others.
    pub fn add_feature(&mut self, feature: Feature) {
        let info = feature.info();
        info.requires.iter().for_each(|required| self.add_feature(*required));
        if self.supports(feature) {
            return;
        }
        match info.legacy_writer {
            Some(version) if self.min_writer_version < WRITER_LISTS => {
                self.min_writer_version = self.min_writer_version.max(version);
            }
            _ => {
                self.raise_to(1, WRITER_LISTS);
                self.writer_features.get_or_insert_default().push(feature.name().into());
            }
        }
        if info.reader {
            match &mut self.reader_features {
                Some(listed) => listed.push(feature.name().into()),
                None if info.legacy_writer.is_some() => self.raise_to(2, 1),
                None => self.raise_to(READER_LISTS, 1),
            }
        }
    }

    /// Takes a feature out, and lowers the versions as far as the others allow.
    pub fn remove_feature(&mut self, feature: Feature) {
        let mut names = self.feature_names();
        names.retain(|name| Feature::from_name(name) != Some(feature));
        let is_for_readers = |name: &String| match Feature::from_name(name) {
            Some(known) => known.info().reader,
            None => self.reader_features.iter().flatten().any(|listed| listed == name),
        };
        let for_readers: Vec<_> =
            names.iter().filter(|name| is_for_readers(name)).cloned().collect();
        self.min_reader_version = match &for_readers[..] {
            [] => 1,
            [only] if only == Feature::ColumnMapping.name() => 2,
            _ => READER_LISTS,
        };
        self.reader_features = (self.min_reader_version == READER_LISTS).then_some(for_readers);
        self.writer_features = None;
        for version in 1..WRITER_LISTS {
            self.min_writer_version = version;
            if self.reader_features.is_none() && self.feature_names() == names {
                return;
            }
        }
        self.min_writer_version = WRITER_LISTS;
        self.writer_features = Some(names);
    }

    /// Raises the versions to at least these, spelling out the features once a version lists them.
    pub fn raise_to(&mut self, reader: i32, writer: i32) {
        let writer = if reader >= READER_LISTS { WRITER_LISTS } else { writer };
        if writer >= WRITER_LISTS && self.min_writer_version < WRITER_LISTS {
            self.writer_features = Some(self.feature_names());
        }
        if reader >= READER_LISTS && self.min_reader_version < READER_LISTS {
            let for_readers =
                |name: &String| Feature::from_name(name).is_some_and(|f| f.info().reader);
            self.reader_features =
                Some(self.feature_names().into_iter().filter(for_readers).collect());
        }
        self.min_reader_version = self.min_reader_version.max(reader);
        self.min_writer_version = self.min_writer_version.max(writer);
    }
}

fn refuse(verb: &str, names: &Option<Vec<String>>, enough: fn(Support) -> bool) -> Result<()> {
    let lacking =
        |name: &&String| !Feature::from_name(name).is_some_and(|f| enough(f.info().support));
    let lacking: Vec<_> = names.iter().flatten().filter(lacking).map(String::as_str).collect();
    if !lacking.is_empty() {
        bail!(
            Unsupported,
            "deltaic cannot {verb} tables with the feature {}; use an engine that supports it, or \
             drop the feature there",
            lacking.join(", ")
        );
    }
    Ok(())
}
