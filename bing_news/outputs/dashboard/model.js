// The dashboard's data: filtering, search and aggregation. Nothing here touches the page.

const NO_VALUE = "(none)";
const SENTIMENTS = ["positive", "neutral", "negative", "unscored"];
// Thai, Japanese and Chinese are written without spaces, so their characters are word boundaries.
const WORD_CHARACTER = String.raw`[[\p{L}\p{N}]--[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]]`;

const normalizeText = (text) =>
  text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/[‘’]/g, "'").toLowerCase();

// Convert columns to rows. A row represents `count` articles; only a listed row has a `story`.
function convertToRows(columns) {
  return columns.day.map((_, index) => {
    const row = { count: 1 };
    for (const name in columns) row[name] = columns[name][index];
    row.sentiment ??= "unscored";
    row.category ??= NO_VALUE;
    row.provider ??= NO_VALUE;
    return row;
  });
}

// Return the values of a facet in a row. An article can have any number of topics.
function getFacetValues(row, facet) {
  if (facet === "topic") return row.topics;
  return row[facet] ? [row[facet]] : [];
}

// Return one regular expression for each word and each quoted phrase of a search.
function compileSearch(search) {
  const terms = normalizeText(search).replace(/[“”„]/g, '"').match(/"[^"]*"?|[^\s"]+/g) ?? [];
  const wordCharacter = new RegExp(WORD_CHARACTER, "v");
  const escapeText = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  return terms.map((term) => term.replaceAll('"', "").trim()).filter(Boolean).map((term) => {
    const start = wordCharacter.test(term[0]) ? `(?<!${WORD_CHARACTER})` : "";
    const end = wordCharacter.test(term.at(-1)) ? `(?!${WORD_CHARACTER})` : "";
    return new RegExp(start + term.split(/[\s-]+/).map(escapeText).join("[ \\-]") + end, "v");
  });
}

// Return the rows that satisfy every filter.
function filterRows(rows, filters) {
  const patterns = compileSearch(filters.search);
  const facets = ["topic", "sentiment", "category", "provider"].filter((facet) => filters[facet]);
  const matchesSearch = (row) => {
    const texts = [row.title, row.description, row.provider, row.category];
    row.searchText ??= normalizeText(texts.filter((text) => text !== NO_VALUE).join("\n"));
    return row.story && patterns.every((pattern) => pattern.test(row.searchText));
  };
  return rows.filter((row) =>
    facets.every((facet) => getFacetValues(row, facet).includes(filters[facet]))
    && (!filters.from || (row.day && row.day >= filters.from))
    && (!filters.to || (row.day && row.day <= filters.to))
    && (!patterns.length || matchesSearch(row)));
}

// Return one row for each story: its earliest scored article, with all of them in `copies`.
function groupByStory(rows) {
  const stories = [...Map.groupBy(rows.filter((row) => row.story), (row) => row.story).values()];
  return [
    ...stories.map((copies) => ({ ...(copies.findLast((row) => row.score !== null) ?? copies.at(-1)), copies })),
    ...rows.filter((row) => !row.story).map((row) => ({ ...row, count: row.story_weight })),
  ];
}

// Return the counts by sentiment and the mean score of rows.
function summarizeRows(rows) {
  const counts = Object.fromEntries(SENTIMENTS.map((sentiment) => [sentiment, 0]));
  let scoreSum = 0;
  for (const row of rows) {
    counts[row.sentiment] += row.count;
    scoreSum += (row.score ?? 0) * row.count;
  }
  const meanScore = scoreSum / (counts.positive + counts.neutral + counts.negative);
  for (const sentiment of SENTIMENTS) counts[sentiment] = Math.round(counts[sentiment]);
  const scoredCount = counts.positive + counts.neutral + counts.negative;
  return { ...counts, scoredCount, meanScore, count: scoredCount + counts.unscored };
}

// Summarize rows for each key that `getKeys` returns, the largest group first.
// With `byStory`, a story counts once in each group that it appears in.
function summarizeGroups(rows, getKeys, byStory = false) {
  const groups = new Map();
  for (const row of rows) {
    for (const key of getKeys(row)) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(row);
    }
  }
  return [...groups]
    .map(([key, members]) => ({ key, ...summarizeRows(byStory ? groupByStory(members) : members) }))
    .sort((a, b) => b.count - a.count || a.key.localeCompare(b.key));
}
