//! Errors on their way into DataFusion and out of it.

use datafusion::error::DataFusionError;
use deltaic::{Error, ErrorKind};

pub(crate) fn into_engine(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// An error of deltaic's comes back as it was, so that its kind still says what to do.
pub(crate) fn from_engine(error: DataFusionError) -> Error {
    let root = error.find_root();
    let kind = match root {
        DataFusionError::External(cause) => match cause.downcast_ref::<Error>() {
            Some(own) => return own.clone(),
            None => ErrorKind::InvalidData,
        },
        DataFusionError::SQL(..) | DataFusionError::Plan(_) | DataFusionError::SchemaError(..) => {
            ErrorKind::InvalidInput
        }
        DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
        DataFusionError::ResourcesExhausted(_) => ErrorKind::LimitExceeded,
        DataFusionError::Internal(_) => ErrorKind::Internal,
        _ => ErrorKind::InvalidData,
    };
    Error::new(kind, root.message())
}
