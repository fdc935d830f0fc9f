// Render the dashboard. All data is untrusted: it reaches the page only as text or as an HTTP link.

const COLOURS = { positive: "#2aa889", neutral: "#9aa5b5", negative: "#dc5a4c", unscored: "#9aa5b555" };
const CHARTED_FACETS = ["category", "provider", "topic"];
const PAGE_SIZE = 250;
const MAX_BARS = 10;
const MAX_LABEL_LENGTH = 20;
const MAX_RANKED_GROUPS = 50;
const MIN_RANKED_COUNT = 3;
const SNIPPET_LENGTH = 400;
const DAY_MS = 86400000;
const RANKING_METRICS = {
  "": (group) => group.negative / group.scoredCount,
  positive: (group) => group.positive / group.scoredCount,
  lowest: (group) => -group.meanScore,
  highest: (group) => group.meanScore,
  count: (group) => group.count,
};

const getElement = (id) => document.getElementById(id);
const formatCount = (value) => value.toLocaleString("en");
const formatShare = (count, total) => (total ? `${Math.round((100 * count) / total)}%` : "–");
const formatScore = (value) =>
  Number.isNaN(value) ? "–" : (Math.abs(value) < 0.005 ? "" : value < 0 ? "−" : "+") + Math.abs(value).toFixed(2);
const addDays = (day, count) => new Date(Date.parse(day) + count * DAY_MS).toISOString().slice(0, 10);

const form = getElement("filters");
const pageData = JSON.parse(getElement("data").textContent);
const allRows = convertToRows(pageData.listed).concat(convertToRows(pageData.older));
let listedRows = [];

// Create an element that contains plain text.
function createElement(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// Fill in the headline figures.
function drawTiles(rows, unit) {
  const summary = summarizeRows(rows);
  const describeShare = (sentiment) => [
    formatShare(summary[sentiment], summary.scoredCount),
    `${formatCount(summary[sentiment])} of ${formatCount(summary.scoredCount)} scored`,
  ];
  const tiles = getElement("tiles").children;
  tiles[0].querySelector(".label").textContent = unit;
  [
    [formatCount(summary.count), summary.unscored ? `${formatCount(summary.unscored)} unscored` : summary.count ? "all scored" : ""],
    ...["positive", "neutral", "negative"].map(describeShare),
    [formatScore(summary.meanScore), "from −1 to +1"],
  ].forEach(([value, note], index) => {
    tiles[index].querySelector(".value").textContent = value;
    tiles[index].querySelector(".note").textContent = note;
  });
}

// Return one stacked trace for each sentiment that occurs. `getCoordinates` positions its counts.
function buildTraces(groups, getCoordinates) {
  return SENTIMENTS.filter((name) => groups.some((group) => group[name])).map((name) => (
    { type: "bar", name, marker: { color: COLOURS[name] }, ...getCoordinates(groups.map((group) => group[name])) }));
}

// Return an axis with integer ticks. `groups` starts with the largest.
function buildCountAxis(groups) {
  return { visible: groups.length > 0, tickformat: ",d", ...(groups[0]?.count < 6 && { dtick: 1 }) };
}

// Chart days, weeks or months, whichever keeps the bars wide enough to read.
function drawTimeChart(rows, unit) {
  const days = [...new Set(rows.map((row) => row.day))].filter(Boolean).sort();
  const dayCount = (Date.parse(days.at(-1)) - Date.parse(days[0])) / DAY_MS || 0;
  // A few days that are far apart are drawn side by side.
  const isSparse = dayCount > 120 && days.length <= 31;
  const [period, periodDays, getPeriodStart] =
    dayCount <= 120 || isSparse ? ["day", 1, (day) => day]
    : dayCount <= 730 ? ["week", 7, (day) => addDays(day, -((new Date(day).getUTCDay() + 6) % 7))]
    : ["month", 30, (day) => `${day.slice(0, 7)}-01`];
  const periodStarts = new Map(days.map((day) => [day, getPeriodStart(day)]));
  const groups = summarizeGroups(rows, (row) => (row.day ? [periodStarts.get(row.day)] : []));
  const periods = groups.toSorted((a, b) => a.key.localeCompare(b.key));
  const undatedCount = summarizeRows(rows.filter((row) => !row.day)).count;
  getElement("time-note").textContent = `${unit} a ${period}${isSparse ? ", on the days that have any" : ""}`
    + (undatedCount ? `; ${formatCount(undatedCount)} without a date are left out` : "");
  drawChart(getElement("by-time"), {
    data: buildTraces(periods, (y) => ({ x: periods.map((group) => group.key), y, width: isSparse ? 0.8 : 0.8 * periodDays * DAY_MS })),
    layout: {
      barmode: "stack", hovermode: "x unified", showlegend: true,
      xaxis: isSparse ? { type: "category", showgrid: false } : {
        type: "date", showgrid: false, visible: days.length > 0,
        hoverformat: { day: "%e %b %Y", week: "Week of %e %b %Y", month: "%B %Y" }[period],
        ...(dayCount < 10 && days.length && {
          dtick: DAY_MS, tickformat: "%e %b %Y", range: [addDays(days[0], -1), addDays(days.at(-1), 1)],
        }),
      },
      yaxis: buildCountAxis(groups),
    },
  });
}

// Chart the largest groups of a facet. Bars have numeric positions, so truncated names cannot merge.
function drawFacetChart(facet, rows, byStory) {
  const allGroups = summarizeGroups(rows, (row) => getFacetValues(row, facet), byStory);
  const groups = allGroups.slice(0, MAX_BARS);
  const positions = groups.map((_, index) => index);
  // Plotly interprets a subset of HTML in labels.
  const formatLabel = ({ key }) => (key.length > MAX_LABEL_LENGTH ? `${key.slice(0, MAX_LABEL_LENGTH - 1)}…` : key).replace(/&/g, "&amp;").replace(/</g, "&lt;");
  getElement(`${facet}-note`).textContent = !groups.length
    ? (facet === "topic" ? "No article here has a topic. Topics are set in the configuration file." : "")
    : `${allGroups.length > MAX_BARS ? `The ${MAX_BARS} largest of ${formatCount(allGroups.length)}. ` : ""}Click a bar to filter.`;
  drawChart(getElement(`by-${facet}`), {
    data: buildTraces(groups, (x) => ({ x, y: positions, orientation: "h", customdata: groups.map((group) => group.key), hovertemplate: "%{x:,}" })),
    layout: {
      barmode: "stack", showlegend: false, xaxis: buildCountAxis(groups),
      yaxis: { tickvals: positions, ticktext: groups.map(formatLabel), range: [Math.max(groups.length, 4) - 0.5, -0.5], showgrid: false },
    },
  });
}

// List the stories that have the most articles.
function drawTopStories(stories) {
  const rows = stories.filter((story) => story.copies?.length > 1)
    .sort((a, b) => b.copies.length - a.copies.length).slice(0, MAX_BARS)
    .map((story) => [(story.title ?? story.description).slice(0, 200), story.copies.length, story.sentiment]);
  getElement("top-stories").replaceChildren(
    rows.length ? buildTable(["Story", "Articles", "Sentiment"], rows) : createElement("p", "note", "No story here has several articles."));
}

// Rank providers, days, topics or categories. A share of very few articles is noise, so those go last.
function drawRanking(rows, filters, unit) {
  const facet = filters.group || "provider";
  const getMetric = RANKING_METRICS[filters.metric];
  const isSmall = (group) => filters.metric !== "count" && group.scoredCount < MIN_RANKED_COUNT;
  const groups = summarizeGroups(rows, (row) => getFacetValues(row, facet), Boolean(filters.unit))
    .filter((group) => group.scoredCount || filters.metric === "count")
    .sort((a, b) => isSmall(a) - isSmall(b) || getMetric(b) - getMetric(a));
  getElement("ranking-note").textContent = (groups.length > MAX_RANKED_GROUPS ? `The first ${MAX_RANKED_GROUPS} of ${formatCount(groups.length)}. ` : "")
    + (groups.some(isSmall) ? `Those with under ${MIN_RANKED_COUNT} scored ${unit.toLowerCase()} come last.` : "");
  const table = buildTable(
    [facet[0].toUpperCase() + facet.slice(1), unit, "Negative", "Positive", "Mean score"],
    groups.slice(0, MAX_RANKED_GROUPS).map((group) => [
      group.key, group.count, formatShare(group.negative, group.scoredCount),
      formatShare(group.positive, group.scoredCount), formatScore(group.meanScore),
    ]));
  for (const cell of table.querySelectorAll("tr > :not(:first-child)")) cell.classList.add("number");
  getElement("ranking").replaceChildren(table);
}

// Create a link to an article, or plain text if its URL is not HTTP.
function createLink(row, className, text) {
  if (!/^https?:\/\//i.test(row.url)) return createElement("span", className, text);
  return Object.assign(createElement("a", className, text), { href: row.url, target: "_blank", rel: "noopener noreferrer" });
}

// Create the list item of an article or a story.
function createListItem(row) {
  const facts = [row.provider, row.category, row.day, ...row.topics].filter((fact) => fact && fact !== NO_VALUE);
  const description = row.description ?? "";
  const body = Object.assign(createElement("div", ""), { dir: "auto" });
  body.append(
    createLink(row, "headline", row.title ?? row.url ?? "(no title)"),
    createElement("p", "note", facts.join(" · ")),
    createElement("p", "snippet", description.length > SNIPPET_LENGTH ? `${description.slice(0, SNIPPET_LENGTH)}…` : description));
  if (row.copies?.length > 1) {
    const links = row.copies.map((copy) => createLink(copy, "", `${copy.provider}: ${copy.title ?? copy.url}`));
    body.appendChild(createElement("details", "")).append(createElement("summary", "", `${formatCount(links.length)} articles`), ...links);
  }
  const badgeText = row.score === null ? row.sentiment : `${row.sentiment} ${formatScore(row.score)}`;
  const item = createElement("li", "");
  item.append(createElement("span", `badge ${row.sentiment}`, badgeText), body);
  return item;
}

// Append the next page to the list.
function appendListPage() {
  const list = getElement("articles");
  list.append(...listedRows.slice(list.children.length, list.children.length + PAGE_SIZE).map(createListItem));
  const shownCount = list.children.length;
  getElement("more").hidden = shownCount === listedRows.length;
  getElement("shown").textContent = shownCount ? `Showing ${formatCount(shownCount)} of ${formatCount(listedRows.length)}` : "No article matches.";
}

// Redraw the page for the current filters, and store them in the URL's fragment.
function drawPage() {
  const filters = Object.fromEntries(new FormData(form));
  const parameters = new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
  history.replaceState(null, "", location.href.split("#")[0] + (parameters.size ? `#${parameters}` : ""));
  const rows = filterRows(allRows, filters);
  const stories = groupByStory(rows);
  const [unit, countedRows] = filters.unit ? ["Stories", stories] : ["Articles", rows];
  drawTiles(countedRows, unit);
  drawTimeChart(countedRows, unit);
  for (const facet of CHARTED_FACETS) drawFacetChart(facet, rows, Boolean(filters.unit));
  drawTopStories(stories);
  drawRanking(rows, filters, unit);
  fitTables();
  listedRows = countedRows.filter((row) => row.story);
  const sign = { positive: -1, negative: 1 }[filters.order];
  const getRank = (row) => (row.score === null ? 2 : sign * row.score);
  if (sign) listedRows.sort((a, b) => getRank(a) - getRank(b));
  getElement("list-title").textContent = unit;
  getElement("articles").replaceChildren();
  appendListPage();
}

// Set the controls from the URL's fragment, and redraw. A value that no option has is ignored.
function restoreFilters() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  for (const control of form.elements) {
    if (control.name) control.value = parameters.get(control.name) ?? "";
    if (control.selectedIndex === -1) control.selectedIndex = 0;
  }
  drawPage();
}

for (const facet of ["sentiment", ...CHARTED_FACETS]) {
  const groups = summarizeGroups(allRows, (row) => getFacetValues(row, facet)).sort((a, b) => a.key.localeCompare(b.key));
  form.elements[facet].add(new Option("All", ""));
  for (const { key, count } of groups) form.elements[facet].add(new Option(`${key} (${formatCount(count)})`, key));
}
restoreFilters();
for (const facet of CHARTED_FACETS) {
  getElement(`by-${facet}`).on("plotly_click", ({ points: [{ customdata }] }) => {
    const select = form.elements[facet];
    select.value = select.value === customdata ? "" : customdata;
    setTimeout(drawPage);
  });
}
addEventListener("input", drawPage);
addEventListener("hashchange", restoreFilters);
form.addEventListener("reset", () => setTimeout(drawPage));
form.addEventListener("submit", (event) => event.preventDefault());
getElement("more").addEventListener("click", appendListPage);
