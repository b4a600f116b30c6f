//! NDJSON, JSON and CSV to Arrow, with inference and lossless coercion.
