//! Typed indexes into vectors.

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index as u32)
            }
        }

        impl<T> std::ops::Index<$name> for Vec<T> {
            type Output = T;
            fn index(&self, id: $name) -> &T {
                &self[id.0 as usize]
            }
        }

        impl<T> std::ops::IndexMut<$name> for Vec<T> {
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.0 as usize]
            }
        }
    )*};
}
pub(crate) use ids;

ids!(BudgetId, NodeId, PlacementId, ProgramId, RecordId, ServiceId, SwitchId, TemplateId, VersionId, WorkloadId);

/// Appends `item` and returns its id.
pub fn push<I: From<usize>, T>(items: &mut Vec<T>, item: T) -> I {
    items.push(item);
    I::from(items.len() - 1)
}

pub fn with_ids<I: From<usize>, T>(items: &[T]) -> impl DoubleEndedIterator<Item = (I, &T)> + Clone {
    items.iter().enumerate().map(|(index, item)| (I::from(index), item))
}

/// Where an object was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub source: u32,
    pub document: u32,
    /// Its place in a List.
    pub item: Option<u32>,
}
