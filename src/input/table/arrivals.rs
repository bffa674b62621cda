//! A trace of batch pods.

use super::{Table, moments};
use crate::{
    input::{error::InputError, source::Source},
    model::{Arrival, Quantity, Resources, Time, limits},
};

const COLUMNS: [&str; 5] = ["name", "arrival", "cpu", "memory", "duration"];

/// In order of time.
pub fn read_arrivals(source: &Source) -> Result<Vec<Arrival>, InputError> {
    let table = Table::new(source, |header| COLUMNS.iter().all(|name| header.iter().any(|cell| cell == name)));
    let table = table.ok_or_else(|| {
        InputError::at(source.place(1), format!("it needs a header with the columns {}", COLUMNS.join(", ")))
    })?;
    let [name, arrival, cpu, memory, duration] = COLUMNS.map(|name| table.column(&[name]).unwrap_or_default());
    let (mut pods, mut cells) = (Vec::new(), Vec::new());
    table.each_row(|row| {
        let amount = |column: usize| match row.numeric(column)?.parse::<Quantity>()? {
            amount if amount < Quantity::default() => Err(format!("{} may not be negative", row.text(column))),
            amount => Ok(amount),
        };
        if pods.len() as u64 == limits::PODS {
            return Err(format!("there are more pods than the limit of {}", limits::PODS));
        }
        let requests = Resources { cpu: amount(cpu)?.millis(), memory: amount(memory)?.whole() };
        pods.push(Arrival {
            name: row.text(name).into(),
            at: Time::ZERO,
            requests,
            duration: row.numeric(duration)?.parse()?,
        });
        cells.push((row.line, row.text(arrival).into()));
        Ok(())
    })?;
    let moments =
        moments::read(&cells, table.separator).map_err(|(line, cause)| InputError::at(source.place(line), cause))?;
    pods.iter_mut().zip(moments).for_each(|(pod, at)| pod.at = at);
    pods.sort_by_key(|pod| pod.at);
    Ok(pods)
}
