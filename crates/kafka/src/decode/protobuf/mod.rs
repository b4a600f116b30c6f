//! Protobuf, by schemas that are compiled from their text.

mod arrays;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use deltaic::Result;
use deltaic_protocol::err;
use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor};
use protox::Compiler;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

const REGISTERED_NAME: &str = "registered-schema.proto";

#[derive(Clone)]
pub(super) struct Protobuf {
    file: FileDescriptor,
    /// The type of a message that does not say.
    pub main: MessageDescriptor,
}

/// Files by the names that they are imported under.
struct Texts(BTreeMap<String, String>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let text = self.0.get(name).ok_or_else(|| protox::Error::file_not_found(name))?;
        File::from_source(name, text)
    }
}

/// Files by their names below a folder.
struct SchemaFiles(PathBuf);

impl FileResolver for SchemaFiles {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        File::open(name, &self.0.join(name))
    }
}

impl Protobuf {
    pub fn of_text(text: String, mut references: BTreeMap<String, String>) -> Result<Self> {
        references.insert(REGISTERED_NAME.to_owned(), text);
        let mut files = ChainFileResolver::new();
        files.add(Texts(references));
        files.add(GoogleFileResolver::new());
        Self::compile(Compiler::with_file_resolver(files), REGISTERED_NAME, None)
    }

    /// Its imports are looked for beside it, and from the working directory.
    pub fn of_file(path: &Path, message: Option<&str>) -> Result<Self> {
        let folder = Path::new(".").join(path.parent().unwrap_or(path));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut files = ChainFileResolver::new();
        files.add(SchemaFiles(folder));
        files.add(SchemaFiles(".".into()));
        files.add(GoogleFileResolver::new());
        Self::compile(Compiler::with_file_resolver(files), &name, message)
    }

    fn compile(mut compiler: Compiler, name: &str, message: Option<&str>) -> Result<Self> {
        let pool = compiler.open_file(name).map(|compiler| compiler.descriptor_pool());
        let pool =
            pool.map_err(|cause| err!(InvalidInput, "it is not a Protobuf schema: {cause:?}"))?;
        let file =
            pool.get_file_by_name(name).ok_or_else(|| err!(Internal, "{name} was not compiled"))?;
        let main = match message {
            Some(name) => {
                let mut all = file.messages().chain(pool.all_messages());
                all.find(|found| found.name() == name || found.full_name() == name)
            }
            None => file.messages().next(),
        };
        let main = main
            .ok_or_else(|| err!(InvalidInput, "it has no message {}", message.unwrap_or("type")))?;
        Ok(Self { file, main })
    }

    /// The type that a frame names, by its place in the file and then in each message around it.
    pub fn message_at(&self, path: &[usize]) -> Result<MessageDescriptor, String> {
        let Some((first, nested)) = path.split_first() else { return Ok(self.main.clone()) };
        let mut found = self.file.messages().nth(*first);
        for place in nested {
            found = found.and_then(|outer| {
                outer.child_messages().filter(|own| !own.is_map_entry()).nth(*place)
            });
        }
        found.ok_or_else(|| format!("the message's Protobuf schema has no type at {path:?}"))
    }
}

/// The way to a framed message's type, which is a count and so many places, and its body.
pub(super) fn split_path(mut bytes: &[u8]) -> Result<(Vec<usize>, &[u8]), String> {
    // The numbers are in zigzag form and never negative.
    let mut number = || decode_varint(&mut bytes).map(|zigzag| (zigzag >> 1) as usize);
    let path = number().and_then(|count| (0..count).map(|_| number()).collect());
    Ok((path.map_err(|_| "the message ends within its frame")?, bytes))
}

pub(super) fn decode(
    descriptor: &MessageDescriptor,
    bodies: &[&[u8]],
) -> Result<RecordBatch, String> {
    let mismatch = |cause: &dyn std::fmt::Display| {
        format!("the message is no `{}`: {cause}", descriptor.full_name())
    };
    let messages = bodies.iter().map(|body| DynamicMessage::decode(descriptor.clone(), *body));
    let messages = messages.collect::<Result<Vec<_>, _>>().map_err(|cause| mismatch(&cause))?;
    let rows: Vec<_> = messages.iter().map(Some).collect();
    let (fields, columns) =
        arrays::of_fields(descriptor, &rows, &mut Vec::new()).map_err(|cause| mismatch(&cause))?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)
        .map_err(|cause| mismatch(&cause))
}
