"use strict";
const plotStart = Number(document.body.dataset.plotStart);
const plotWidth = Number(document.body.dataset.plotEnd) - plotStart;
const figures = [...document.querySelectorAll("figure[data-end]")].map((element) => ({
  element,
  readouts: JSON.parse(element.dataset.readouts),
}));

/** @param {[string, [number, number | null][]][]} readouts @param {number} seconds @returns {string[]} */
function readAt(readouts, seconds) {
  return readouts.flatMap(([name, points]) => {
    const value = points.findLast(([time]) => time <= seconds)?.[1];
    return value ? [`${name} ${value.toLocaleString("en", { maximumFractionDigits: 2 })}`] : [];
  });
}

for (const figure of figures) {
  /** @param {PointerEvent} event */
  const follow = (event) => {
    const box = figure.element.getBoundingClientRect();
    const share = Math.min(1, Math.max(0, ((event.clientX - box.left) / box.width - plotStart) / plotWidth));
    const seconds = share * Number(figure.element.dataset.end);
    for (const { element } of figures) {
      const cursor = element.querySelector(".cursor");
      cursor.hidden = false;
      cursor.style.left = `${(plotStart + share * plotWidth) * 100}%`;
    }
    const read = [...new Set([...figures.slice(0, 2), figure])].flatMap(({ readouts }) => readAt(readouts, seconds));
    document.getElementById("state").textContent = [`at ${seconds.toFixed(1)}s`, ...read].join(" · ");
  };
  figure.element.addEventListener("pointermove", follow);
  figure.element.addEventListener("pointerdown", follow);
}

const filter = document.getElementById("filter");
const warnings = document.getElementById("warnings");
if (filter) {
  const rows = [...document.querySelectorAll("#events tbody tr")];
  const apply = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word)) || (warnings.checked && row.className !== "Warning");
    }
    document.getElementById("count").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} shown`;
  };
  filter.addEventListener("input", apply);
  warnings.addEventListener("input", apply);
  apply();
}
