//! Numbering strings, so that they can go into tensors.

use std::sync::Arc;

use indexmap::IndexSet;

/// Distinct strings, numbered from 0 in the order in which they first came. Clones share the strings.
///
/// ```
/// use tracewright::data::Vocabulary;
///
/// let vocabulary: Vocabulary = "to be or not to be".split(' ').collect();
/// assert_eq!((vocabulary.len(), vocabulary.id("or"), vocabulary.token(3)), (4, Some(2), Some("not")));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Vocabulary(Arc<IndexSet<String>>);

impl Vocabulary {
    /// The number of a string.
    pub fn id(&self, token: &str) -> Option<usize> {
        self.0.get_index_of(token)
    }

    /// The string with a number.
    pub fn token(&self, id: usize) -> Option<&str> {
        self.0.get_index(id).map(String::as_str)
    }

    /// The strings, in the order of their numbers.
    pub fn tokens(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// The number of strings.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no strings.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<S: Into<String>> FromIterator<S> for Vocabulary {
    fn from_iter<I: IntoIterator<Item = S>>(tokens: I) -> Self {
        let mut distinct = IndexSet::new();
        // Not `collect`, which would reserve room for every repeated token.
        tokens.into_iter().for_each(|token| _ = distinct.insert(token.into()));
        Self(Arc::new(distinct))
    }
}
