//! Geometries and geographies.
//!
//! Their values are well-known binary, so to all that reads, computes and writes they are BINARY.
//! What they are beyond that is noted on the field that holds them, and put back into its type
//! wherever that is spelled: in the log, in Arrow and in Parquet.

use std::fmt;

use arrow::datatypes::Field as ArrowField;
use serde_json::{Value, json};

use super::field_keys::SPATIAL;
use super::{Extension, Field};

const DEFAULT_CRS: &str = "OGC:CRS84";
const UNKNOWN_CRS: &str = "SRID:0";
const METADATA_KEY: &str = "ARROW:extension:metadata";

/// The steps into arrays and maps, each with the key of its type in the log.
const STEPS: [(&str, &str); 3] =
    [("element", "elementType"), ("key", "keyType"), ("value", "valueType")];

/// The type of a geometry or a geography.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spatial {
    /// The coordinate reference system, such as `OGC:CRS84`.
    pub crs: String,
    /// For a geography, how edges run between points, such as `SPHERICAL`.
    pub edges: Option<String>,
}

impl Spatial {
    /// Spark's `GEOMETRY(srid)` or `GEOGRAPHY(srid)`.
    pub fn of_srid(srid: u64, is_geography: bool) -> Self {
        let crs = match srid {
            0 => UNKNOWN_CRS.to_owned(),
            4326 => DEFAULT_CRS.to_owned(),
            4267 => "OGC:CRS27".to_owned(),
            4269 => "OGC:CRS83".to_owned(),
            code => format!("EPSG:{code}"),
        };
        Self { crs, edges: is_geography.then(|| "SPHERICAL".to_owned()) }
    }

    /// With the defaults of Parquet and of the log for what is not given.
    pub fn new(crs: Option<&str>, edges: Option<&str>) -> Self {
        let crs = match crs.map(str::trim).filter(|crs| !crs.is_empty()) {
            Some(crs) => short_name(&serde_json::from_str(crs).unwrap_or_else(|_| json!(crs))),
            None => DEFAULT_CRS.to_owned(),
        };
        Self { crs, edges: edges.map(|edges| edges.trim().to_uppercase()) }
    }

    /// Parses the log's name of such a type.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        let (kind, arguments) = name.split_once('(').unwrap_or((name, ")"));
        let arguments = arguments.strip_suffix(')')?;
        match (kind, arguments.rsplit_once(',')) {
            ("geometry", _) => Some(Self::new(Some(arguments), None)),
            ("geography", Some((crs, edges))) => Some(Self::new(Some(crs), Some(edges))),
            ("geography", None) => Some(Self::new(Some(arguments), Some("SPHERICAL"))),
            _ => None,
        }
    }

    /// What GeoArrow's mark on a field says.
    pub fn of(field: &ArrowField) -> Option<Self> {
        if Extension::of(field)? != Extension::Wkb {
            return None;
        }
        let text = field.metadata().get(METADATA_KEY).map_or("", String::as_str);
        let details: Value = serde_json::from_str(text).unwrap_or_default();
        let edges = details["edges"].as_str().filter(|edges| *edges != "planar");
        let crs = match &details["crs"] {
            Value::Null => UNKNOWN_CRS.to_owned(),
            crs => short_name(crs),
        };
        Some(Self::new(Some(&crs), edges))
    }

    /// The field with GeoArrow's mark.
    pub fn mark(&self, mut field: ArrowField) -> ArrowField {
        let mut details = json!({});
        if self.crs != UNKNOWN_CRS {
            details["crs"] = self.crs.as_str().into();
        }
        if let Some(edges) = &self.edges {
            details["edges"] = edges.to_lowercase().into();
        }
        field.metadata_mut().insert(METADATA_KEY.to_owned(), details.to_string());
        Extension::Wkb.mark(field)
    }
}

/// A system's code where its definition has one. Stored points always begin with the longitude.
fn short_name(crs: &Value) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let name = match crs["id"]["authority"].as_str() {
        Some(authority) => format!("{authority}:{}", text(&crs["id"]["code"])),
        None => text(crs),
    };
    if name.eq_ignore_ascii_case("EPSG:4326") { DEFAULT_CRS.to_owned() } else { name }
}

/// Prints the log's name.
impl fmt::Display for Spatial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.edges {
            None => write!(f, "geometry({})", self.crs),
            Some(edges) => write!(f, "geography({}, {edges})", self.crs),
        }
    }
}

impl Field {
    /// What the field's bytes are, or those at a `place` in its arrays and maps, such as `.element`.
    pub fn spatial(&self, place: &str) -> Option<Spatial> {
        Spatial::from_name(self.metadata.get(SPATIAL)?.get(place)?.as_str()?)
    }

    /// Says that the bytes at `place` are geometries or geographies.
    pub fn set_spatial(&mut self, place: &str, spatial: &Spatial) {
        self.metadata.entry(SPATIAL).or_insert_with(|| json!({}))[place] =
            spatial.to_string().into();
    }

    /// Whether it, or an array or map that it is, holds geometries or geographies.
    pub fn has_spatial(&self) -> bool {
        self.metadata.contains_key(SPATIAL)
    }

    /// Notes the spatial types in the field's `logged` type.
    pub(super) fn note_spatial(&mut self, logged: &Value, place: &str) {
        if let Some(spatial) = logged.as_str().and_then(Spatial::from_name) {
            self.set_spatial(place, &spatial);
        }
        for (step, key) in STEPS {
            if let Some(inner) = logged.get(key) {
                self.note_spatial(inner, &format!("{place}.{step}"));
            }
        }
    }

    /// Puts the spatial types back into the field's `logged` type.
    pub(super) fn spell_spatial(&self, logged: &mut Value, place: &str) {
        if logged == "binary"
            && let Some(spatial) = self.spatial(place)
        {
            *logged = spatial.to_string().into();
        }
        for (step, key) in STEPS {
            if let Some(inner) = logged.get_mut(key) {
                self.spell_spatial(inner, &format!("{place}.{step}"));
            }
        }
    }
}
