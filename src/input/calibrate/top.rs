//! The output of `kubectl top pods`, with or without `--containers`, `-A` and its header.

use crate::{
    input::{error::InputError, source::Source},
    model::Quantity,
};

pub struct Row {
    pub pod: String,
    pub container: Option<String>,
    pub cores: f64,
    pub bytes: f64,
}

fn is_header(line: &str) -> bool {
    line.contains("CPU(cores)")
}

pub fn is_table(text: &str) -> bool {
    let first = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    is_header(first) || !first.contains([':', '{', '#']) && first.trim_end().ends_with("Mi")
}

pub fn read(source: &Source) -> Result<Vec<Row>, InputError> {
    let (mut rows, mut has_containers) = (Vec::new(), false);
    for (index, line) in source.text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let refuse = |cause: String| InputError::at(source.place(index + 1), cause);
        let amount = |text: &str| text.parse().map(Quantity::as_f64).map_err(refuse);
        let (pod, container, cpu, memory) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ref names if is_header(line) => {
                has_containers = names.contains(&"POD");
                continue;
            }
            [.., pod, container, cpu, memory] if has_containers => (pod, Some(container.into()), cpu, memory),
            [.., pod, cpu, memory] if !memory.ends_with('%') => (pod, None, cpu, memory),
            _ => return Err(refuse("this is not a row of kubectl top pods".into())),
        };
        rows.push(Row { pod: pod.into(), container, cores: amount(cpu)?, bytes: amount(memory)? });
    }
    Ok(rows)
}

/// The pod's name without the parts that its controller made up.
pub fn workload_of(pod: &str) -> &str {
    let strip = |name, lengths: std::ops::RangeInclusive<usize>| {
        let is_made_up = |part: &str| {
            lengths.contains(&part.len()) && !part.contains(['a', 'e', 'i', 'o', 'u']) || part.parse::<u32>().is_ok()
        };
        str::rsplit_once(name, '-').filter(|(_, last)| is_made_up(last)).map(|(rest, _)| rest)
    };
    strip(pod, 5..=5).map_or(pod, |owner| strip(owner, 6..=10).unwrap_or(owner))
}
