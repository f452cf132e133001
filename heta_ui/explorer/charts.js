// The score cards, the relation table and the edge-attention heatmaps.

const HEATMAP_COLORS = ["#F1F6FB", "#3F94D2"]
const MAX_VICTIM_LABEL_LENGTH = 10

function createScoreCard(score, { baseline, prediction, isSelected, onSelect }) {
  const { name, label, color, clean, attacked, random, isWhiteBox } = score
  const createSpan = (className, text, title = "") => createElement("span", { className, title }, text)
  const isPending = attacked === null
  const createBar = (value, opacity) => createElement("i", { style: { width: `${value ?? 0}%`, background: color, opacity } })
  const reference = baseline?.scores.find((other) => other.name === name)
  const referenceName = baseline?.isPinned ? "the pinned run" : "the previous run"
  const change = reference
    ? createSpan("change", `${formatSigned(attacked - reference.attacked)} vs. #${baseline.number}`, `The change from ${referenceName}`)
    : ""
  const detail = prediction
    ? createSpan("ellipsis", prediction, `The selected node: ${prediction}`)
    : createSpan("random muted ellipsis", `random ${random === null ? "…" : formatDecimal(random)}`, "The score after random edits with the same budget")
  const heading = createElement("b", { className: "ellipsis", title: label }, createSwatch(color), label)
  const card = createButton(
    { className: "score", ariaPressed: isSelected, onclick: onSelect },
    createElement("div", {}, heading, isWhiteBox ? createSpan("muted", "white-box", "The attacker read this model's weights, so it is left out of the mean.") : ""),
    createElement(
      "div",
      {},
      createElement("span", {}, createSpan("clean", clean === null ? "…" : formatDecimal(clean), "On the clean graph"), " → ", createElement("b", { className: "attacked", title: "On the attacked graph" }, isPending ? "…" : formatDecimal(attacked))),
      createSpan("drop", isPending ? "" : formatSigned(attacked - clean), "The change from the clean graph"),
    ),
    createElement("div", { className: "score-bar" }, createBar(clean, 0.35), createBar(attacked, 1)),
    createElement("div", { className: "score-detail" }, detail, change),
  )
  card.dataset.victim = name
  return card
}

function truncateLabel(label) {
  return label.length > MAX_VICTIM_LABEL_LENGTH ? `${label.slice(0, MAX_VICTIM_LABEL_LENGTH - 1)}…` : label
}

// A row per relation: each victim's F1 drop without it, its weight μ, and its part of the budget.
function createRelationTable({ relations, scores, drops, mu, budget, budgetUnit, victim, relation, onSelect }) {
  const maxDrop = Math.max(1, ...Object.values(drops ?? {}).flat())
  const totalBudget = sumValues(Object.values(budget))
  const createCell = (text, fraction, color, className) =>
    createElement("td", { className, style: { "--fraction": Math.max(fraction || 0, 0), "--bar": color } }, text)
  const getVictimClass = (name) => (name === victim ? "is-selected" : "")
  const heading = createElement(
    "tr",
    {},
    createElement("th", {}, "Relation"),
    ...scores.map(({ name, label }) => createElement("th", { className: getVictimClass(name), title: label }, truncateLabel(label))),
    createElement("th", { className: "separated", title: "HeTa's weight of the relation: learned by its surrogate, or set by the sliders" }, "μ"),
    createElement("th", { title: "The attacker's budget that this relation received" }, budgetUnit),
  )
  const rows = relations.map(({ name, color }, index) => {
    const button = createButton({ className: "link ellipsis", title: name, ariaPressed: name === relation }, createSwatch(color), name)
    const dropCells = scores.map((score, column) => {
      const drop = drops?.[name][column]
      return createCell(drops ? formatDecimal(drop) : "…", drop / maxDrop, score.color, getVictimClass(score.name))
    })
    return createElement(
      "tr",
      { className: name === relation ? "is-selected" : "", onclick: () => onSelect(name) },
      createElement("th", { scope: "row" }, button),
      ...dropCells,
      createCell(mu ? formatDecimal(mu[index], 2) : "…", mu?.[index], color, "separated"),
      createCell(formatCount(budget[name] ?? 0), budget[name] / totalBudget, color, "budget"),
    )
  })
  return createElement("table", {}, createElement("thead", {}, heading), createElement("tbody", {}, ...rows))
}

// Two victims × victims heatmaps, and a bar per victim for its attention on the added edges.
// `size` is the available area, in units of the font size.
function createAttentionChart({ scores, victim, clean, attacked, captured, isOutdated }, size) {
  const count = scores.length
  const [labelWidth, barWidth, gap, top, bottom] = [5.2, 6.6, 0.7, 1.4, 3.1]
  // Below these cell sizes, the whole chart is scaled down instead.
  const cellWidth = Math.max(2.05, (size.width - labelWidth - barWidth - 2 * gap) / (2 * count))
  const cellHeight = Math.max(1.25, (size.height - top - bottom) / count)
  const mapWidth = count * cellWidth
  const barX = labelWidth + 2 * (mapWidth + gap)
  const endY = top + count * cellHeight
  const createText = (x, y, text, attributes = {}) =>
    createSvgElement("text", { x, y, "font-size": 0.9, "dominant-baseline": "central", ...attributes }, text)
  const getRowCenter = (row) => top + (row + 0.5) * cellHeight
  const createVictimLabel = ({ name, label }, x, y, attributes = {}) =>
    createText(x, y, truncateLabel(label), { "text-anchor": "end", class: name === victim ? "is-selected" : "", ...attributes })

  const createHeatmap = (title, matrix, x, className) => {
    const cells = scores.flatMap((first, row) =>
      scores.flatMap((second, column) => {
        const value = matrix?.[row][column] ?? null
        const fill = value === null ? "#9AA0A622" : `color-mix(in srgb, ${HEATMAP_COLORS[1]} ${100 * value}%, ${HEATMAP_COLORS[0]})`
        const description = value === null ? "no attention on these edges" : `cosine similarity ${value.toFixed(2)}`
        const box = { x: x + column * cellWidth, y: top + row * cellHeight, width: cellWidth - 0.08, height: cellHeight - 0.08 }
        const text = value === null ? (matrix ? "–" : "") : value.toFixed(2)
        const textStyle = `pointer-events: none;${value === null ? "" : "fill: black"}`
        const isSelected = [first.name, second.name].includes(victim)
        return [
          createSvgElement("rect", { ...box, style: `fill: ${fill}` }, createSvgElement("title", {}, matrix ? `${first.label} and ${second.label}: ${description}` : "Computing")),
          createText(box.x + box.width / 2, getRowCenter(row), text, { class: `value ${isSelected ? "is-selected" : ""}`, "font-size": 0.85, "text-anchor": "middle", style: textStyle }),
        ]
      }),
    )
    const labels = scores.map((score, column) => {
      const [labelX, labelY] = [x + (column + 0.7) * cellWidth, endY + 0.5]
      return createVictimLabel(score, labelX, labelY, { transform: `rotate(-28 ${labelX} ${labelY})`, "font-size": 0.85 })
    })
    const heading = createText(x + mapWidth / 2, 0.6, title, { "text-anchor": "middle", "font-size": 0.95 })
    return createSvgElement("g", { class: className }, heading, ...cells, ...labels)
  }

  const maxBarLength = barWidth - 2.4
  const formatPercent = (fraction) => (fraction === null ? "–" : `${(100 * fraction).toFixed(fraction < 0.0995 ? 1 : 0)}%`)
  const bars = scores.flatMap(({ color }, row) => {
    if (!captured) return []
    const length = maxBarLength * captured.attention[row]
    return [
      createSvgElement("rect", { x: barX, y: getRowCenter(row) - 0.4, width: maxBarLength, height: 0.8, fill: "#9AA0A633" }),
      createSvgElement("rect", { x: barX, y: getRowCenter(row) - 0.4, width: length, height: 0.8, fill: color }),
      createText(barX + barWidth, getRowCenter(row), formatPercent(captured.attention[row]), { class: "value", "text-anchor": "end" }),
    ]
  })
  const edgeNote = captured ? [`They are ${formatPercent(captured.edges)}`, "of these edges."] : []
  const outdatedClass = isOutdated ? "is-outdated" : ""
  return createSvgElement(
    "svg",
    { viewBox: `0 0 ${barX + barWidth} ${endY + bottom}`, role: "img", "aria-label": "Edge-attention similarity of each pair of victims" },
    ...scores.map((score, row) => createVictimLabel(score, labelWidth - 0.3, getRowCenter(row))),
    createHeatmap("Clean graph", clean, labelWidth, "clean"),
    createHeatmap("Attacked graph", attacked, labelWidth + mapWidth + gap, `attacked ${outdatedClass}`),
    createSvgElement(
      "g",
      { class: `captured ${outdatedClass}` },
      createSvgElement("title", {}, "The percentage of each victim's attention that lies on the edges that the attacker added. Only an edge that lowers the test loss has attention, so a purely harmful edge has none."),
      createText(barX, 0.6, "On added edges", { "font-size": 0.95 }),
      ...bars,
      ...edgeNote.map((line, index) => createText(barX, endY + 0.8 + 1.1 * index, line, { class: "muted", "font-size": 0.85 })),
    ),
  )
}
