//! A Sharing server's reply. How the network cuts it changes nothing, and it names no local file.

use deltaic_remote::sharing::Manifest;

use crate::common::accepted;

/// Panics if the property does not hold for this input.
pub fn check(reply: &[u8]) {
    let read = |part_bytes| {
        let manifest = accepted(Manifest::parse(1, reply.chunks(part_bytes)))?;
        let urls = manifest.files.iter().flat_map(|f| f.deletion_vector_url.iter().chain([&f.url]));
        for url in urls {
            let letters: String = url.chars().filter(char::is_ascii_graphic).collect();
            let scheme = letters.split(':').next().unwrap().to_ascii_lowercase();
            assert!(scheme == "http" || scheme == "https", "{url}");
        }
        let files: Vec<_> = manifest.files.iter().map(|file| file.to_add()).collect();
        Some((manifest.config, files))
    };
    assert_eq!(read(usize::MAX), read(7));
}
