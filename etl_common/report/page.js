// Behaviour shared by all pages. A page's own script may call drawChart, buildTable and fitTables.
"use strict";

const { drawChart, buildTable, fitTables } = (() => {
  const LONG_WORD = /\S{18}/;
  const figuresByElement = new Map();

  // Return a scrollable table of plain text. A JavaScript number is right-aligned and grouped.
  function buildTable(columns, rows) {
    const table = document.createElement("table");
    const appendCell = (row, tag, value, isNumber) => {
      const cell = row.appendChild(document.createElement(tag));
      cell.textContent = typeof value === "number" ? value.toLocaleString("en") : value;
      cell.classList.toggle("number", isNumber);
    };
    const header = table.createTHead().insertRow();
    columns.forEach((name, index) => appendCell(header, "th", name, typeof rows[0]?.[index] === "number"));
    const body = table.createTBody();
    for (const values of rows) {
      const row = body.insertRow();
      for (const value of values) appendCell(row, "td", value, typeof value === "number");
    }
    const container = Object.assign(document.createElement("div"), { className: "scroll" });
    container.append(table);
    return container;
  }

  // Stack the cells of each table that would overflow horizontally, so that no value is clipped.
  function fitTables(root = document) {
    for (const container of root.querySelectorAll(".scroll")) {
      const columns = [...container.querySelectorAll("th")].map((cell) => cell.textContent);
      for (const cell of container.querySelectorAll("td:not([data-label])")) {
        cell.dataset.label = columns[cell.cellIndex] ?? "";
        cell.classList.toggle("breakable", !cell.matches(".number") && LONG_WORD.test(cell.textContent));
      }
      container.classList.remove("stacked");
      container.classList.toggle("stacked", container.scrollWidth > container.clientWidth);
      container.tabIndex = container.scrollHeight > container.clientHeight ? 0 : -1;
    }
  }

  // Return the columns and rows of a figure: one row per label and one column per trace.
  function tabulateFigure({ data, layout }) {
    const decodeEntities = (text) => String(text).replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
    const rowsByLabel = new Map();
    data.forEach((trace, traceIndex) => {
      const [labels, values] = trace.orientation === "h" ? [trace.y, trace.x] : [trace.x, trace.y];
      labels.forEach((label, index) => {
        const name = trace.customdata?.[index] ?? decodeEntities(label);
        if (!rowsByLabel.has(label)) rowsByLabel.set(label, [String(name), ...data.map(() => "")]);
        rowsByLabel.get(label)[traceIndex + 1] = values[index];
      });
    });
    const unit = layout?.[data[0]?.orientation === "h" ? "xaxis" : "yaxis"]?.title?.text;
    return [[unit ? `Values in ${unit}` : "Label", ...data.map((trace) => decodeEntities(trace.name ?? "Value"))], [...rowsByLabel.values()]];
  }

  // Put the figure's values in a table below the chart, for keyboards and screen readers.
  function updateDataTable(element, figure) {
    if (!element.nextElementSibling?.matches(".chart-data")) {
      element.insertAdjacentHTML("afterend", '<details class="chart-data"><summary>Show the values</summary><div></div></details>');
    }
    const details = element.nextElementSibling;
    details.lastElementChild.replaceWith(buildTable(...tabulateFigure(figure)));
    if (details.open) fitTables(details);
  }

  // Plot a figure in the colours of the current colour scheme.
  function plotFigure(element, figure) {
    const style = getComputedStyle(document.documentElement);
    const getColour = (name) => style.getPropertyValue(name).trim();
    const axis = {
      automargin: true, fixedrange: true, zeroline: false, gridcolor: getColour("--line"),
      ticks: "outside", ticklen: 6, tickcolor: "transparent",
    };
    const template = {
      layout: {
        paper_bgcolor: "transparent", plot_bgcolor: "transparent",
        font: { family: "system-ui, sans-serif", size: 13, color: getColour("--soft") },
        hoverlabel: { bgcolor: getColour("--card"), font: { color: getColour("--ink") } },
        colorway: [getColour("--accent"), "#e8913a", "#2aa889", "#9468d6", "#d65f86", "#8a94a3"],
        margin: { t: 12, r: 24, b: 12, l: 12 },
        legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom" },
        bargap: 0.3, xaxis: axis, yaxis: axis,
      },
    };
    // On a resize Plotly discards layout.height and takes the height of the element.
    element.style.height = `${figure.layout.height}px`;
    // Plotly writes computed ranges into the layout, which would outlive a resize.
    const layout = { ...structuredClone(figure.layout), template };
    Plotly.react(element, figure.data, layout, { displayModeBar: false, responsive: true });
  }

  // Draw or redraw a Plotly figure and its data table.
  function drawChart(element, figure) {
    figuresByElement.set(element, figure);
    plotFigure(element, figure);
    updateDataTable(element, figure);
  }

  // Scroll an element that has the keyboard focus out from under a sticky child of <main>.
  function revealFocusedElement({ target }) {
    for (const bar of document.querySelectorAll("main > *")) {
      if (getComputedStyle(bar).position !== "sticky" || bar.contains(target) || !target.matches(":focus-visible")) continue;
      const overlap = bar.getBoundingClientRect().bottom + 8 - target.getBoundingClientRect().top;
      if (overlap > 0) scrollBy(0, -overlap);
    }
  }

  for (const element of document.querySelectorAll("[data-figure]")) {
    drawChart(element, JSON.parse(element.dataset.figure));
  }
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    for (const [element, figure] of figuresByElement) plotFigure(element, figure);
  });
  addEventListener("DOMContentLoaded", () => fitTables());
  addEventListener("resize", () => fitTables());
  addEventListener("toggle", (event) => fitTables(event.target), { capture: true });
  addEventListener("focusin", revealFocusedElement);
  return { drawChart, buildTable, fitTables };
})();
