// The picture of a whole attack. On the left is a mark per edit, in groups. On the right is a cell
// per test node, in a block per true class. A band joins a group to the test nodes nearest to it.

// In the order of `STATUSES` in encoding.py. An outlined cell was misclassified before the attack.
const STATUS_STYLES = [
  { label: "newly misclassified", color: ATTACK_COLOR },
  { label: "reached, still correct", color: "#56B4E9" },
  { label: "not reached", color: "#9AA0A666" },
  { label: "corrected", color: "#009E73", isOutlined: true },
  { label: "misclassified before", color: "#8A8F95", isOutlined: true },
]
const GROUP_WIDTH_FRACTION = 0.3
const BAND_WIDTH_FRACTION = 0.13
const MAX_CELL_EM = 1.1

// Find the largest square cell at which the blocks, each under a label, fit into the area.
function layoutBlocks(counts, { x, width, height }, labelHeight, maxCellSize) {
  const computeHeight = (size) => sumValues(counts.map((count) => Math.ceil(count / Math.floor(width / size)) * size))
  let size = maxCellSize
  while (size > 0.5 && computeHeight(size) + counts.length * labelHeight > height) size -= 0.1
  const columnCount = Math.floor(width / size)
  const gap = Math.max(0, height - computeHeight(size) - counts.length * labelHeight) / counts.length
  let y = gap / 2
  return counts.map((count) => {
    const block = { x, y: y + labelHeight, width, size, columnCount, height: Math.ceil(count / columnCount) * size }
    y += labelHeight + block.height + gap
    return block
  })
}

function getCellPosition({ x, y, size, columnCount }, index) {
  return [x + (index % columnCount) * size, y + Math.floor(index / columnCount) * size]
}

class AttackOverview {
  // `handlers.onNode` receives a node key, and `handlers.onRelation` a relation's name.
  constructor(canvas, tooltip, handlers) {
    Object.assign(this, { canvas, cells: [], labels: [] })
    canvas.overview = this
    canvas.onpointermove = (event) => {
      const target = this.findTarget(event)
      canvas.style.cursor = target ? "pointer" : ""
      tooltip.showText(target?.describe() ?? "", event)
    }
    canvas.onpointerleave = () => tooltip.hideText()
    canvas.onclick = (event) => {
      const target = this.findTarget(event)
      tooltip.hideText()
      if (target?.key) handlers.onNode(target.key)
      else if (target) handlers.onRelation(target.relation)
    }
    new ResizeObserver(() => this.drawOverview()).observe(canvas)
  }

  findTarget({ offsetX, offsetY }) {
    const containsPointer = ({ x, y, width, height }) =>
      offsetX >= x && offsetX < x + width && offsetY >= y && offsetY < y + height
    return this.cells.find(containsPointer) ?? this.labels.find(containsPointer)
  }

  showOverview(token, overview, victim, relation) {
    const inputs = JSON.stringify([token, victim, relation, getComputedStyle(this.canvas).color])
    if (inputs === this.inputs) return
    Object.assign(this, { inputs, overview, victim, relation })
    this.drawOverview()
  }

  drawOverview() {
    const { canvas, overview } = this
    const { clientWidth: width, clientHeight: height } = canvas
    if (!overview || !width || !height) return
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio })
    this.context = canvas.getContext("2d")
    this.context.scale(devicePixelRatio, devicePixelRatio)
    this.style = getComputedStyle(canvas)
    const em = parseFloat(this.style.fontSize)
    // With many groups, their two-line labels shrink, so that they take at most 60% of the height.
    this.groupFontSize = Math.min(0.95 * em, (0.6 * height) / (2.5 * overview.groups.length))
    this.fontSize = 0.95 * em
    this.cells = []
    this.labels = []
    const { statuses, counts } = overview.victims[this.victim]
    const members = overview.blocks.map(() => [])
    overview.nodes.blocks.forEach((block, index) => members[block].push(index))
    members.forEach((indices) => indices.sort((a, b) => statuses[a] - statuses[b]))
    const groupArea = { x: 0, width: GROUP_WIDTH_FRACTION * width, height }
    const classX = (GROUP_WIDTH_FRACTION + BAND_WIDTH_FRACTION) * width
    const classArea = { x: classX, width: width - classX, height }
    const groupSizes = overview.groups.map((group) => group.indices.length)
    const groupBlocks = layoutBlocks(groupSizes, groupArea, 2.5 * this.groupFontSize, MAX_CELL_EM * em)
    const classBlocks = layoutBlocks(members.map((indices) => indices.length), classArea, 1.5 * this.fontSize, MAX_CELL_EM * em)
    this.drawBands(groupBlocks, classBlocks)
    overview.groups.forEach((group, index) => this.drawGroup(group, groupBlocks[index]))
    members.forEach((indices, index) => this.drawClass(overview.blocks[index], counts[index], indices, classBlocks[index]))
  }

  // Draw left-aligned text that is cut to `maxWidth`, or right-aligned text. Return its width.
  drawText(text, x, y, { size, maxWidth = Infinity, weight = 400, align = "left", color = this.style.color }) {
    const { context } = this
    Object.assign(context, { font: `${weight} ${size}px ${this.style.fontFamily}`, textAlign: align, fillStyle: color })
    while (text.length > 2 && context.measureText(text).width > maxWidth) text = `${text.slice(0, -2)}…`
    context.fillText(text, x, y)
    return context.measureText(text).width
  }

  isRelationDimmed(relation) {
    return Boolean(this.relation) && relation !== this.relation
  }

  drawBands(groupBlocks, classBlocks) {
    const { context, overview } = this
    const { links } = overview
    const misclassifiedLinks = overview.victims[this.victim].links
    const groupTotals = links.map(sumValues)
    const classTotals = classBlocks.map((_, column) => sumValues(links.map((row) => row[column])))
    // One scale for all bands, at which none is taller than its group or its class.
    const scale = Math.min(
      ...groupBlocks.map(({ height }, index) => (height + 2 * this.groupFontSize) / groupTotals[index]),
      ...classBlocks.map(({ height }, index) => height / classTotals[index]),
    )
    const classOffsets = classBlocks.map(({ y, height }, index) => y + (height - scale * classTotals[index]) / 2)
    groupBlocks.forEach((group, row) => {
      let startY = group.y + group.height / 2 - this.groupFontSize - (scale * groupTotals[row]) / 2
      const opacity = this.isRelationDimmed(overview.groups[row].relation) ? 0.15 : 1
      classBlocks.forEach((block, column) => {
        const misclassified = misclassifiedLinks[row][column]
        const parts = [[misclassified, ATTACK_COLOR, 0.7], [links[row][column] - misclassified, "#9AA0A6", 0.3]]
        for (const [count, color, alpha] of parts.filter(([count]) => count > 0)) {
          const [startX, endX, endY, thickness] = [group.width + 3, block.x - 3, classOffsets[column], scale * count]
          const middleX = (startX + endX) / 2
          Object.assign(context, { fillStyle: color, globalAlpha: alpha * opacity })
          context.beginPath()
          context.moveTo(startX, startY)
          context.bezierCurveTo(middleX, startY, middleX, endY, endX, endY)
          context.lineTo(endX, endY + thickness)
          context.bezierCurveTo(middleX, endY + thickness, middleX, startY + thickness, startX, startY + thickness)
          context.fill()
          startY += thickness
          classOffsets[column] += thickness
        }
      })
    })
    context.globalAlpha = 1
  }

  drawGroup(group, block) {
    const { context, groupFontSize: size } = this
    context.globalAlpha = this.isRelationDimmed(group.relation) ? 0.3 : 1
    const options = { size, maxWidth: block.width }
    this.drawText(group.relation, block.x, block.y - 1.4 * size, { ...options, weight: 600 })
    this.drawText(group.label, block.x, block.y - 0.3 * size, options)
    const describeGroup = () => `${group.relation}: ${group.label}\nClick to select this relation.`
    this.labels.push({ ...block, y: block.y - 2.4 * size, height: 2.4 * size, relation: group.relation, describe: describeGroup })
    Object.assign(context, { fillStyle: group.color, strokeStyle: group.color, lineWidth: 1 })
    const radius = 0.42 * block.size
    context.beginPath()
    group.indices.forEach((nodeIndex, index) => {
      const [x, y] = getCellPosition(block, index)
      context.moveTo(x + block.size / 2 + radius, y + block.size / 2)
      context.arc(x + block.size / 2, y + block.size / 2, radius, 0, 2 * Math.PI)
      const prefix = group.editType === "injected" ? "" : `Edge ${group.editType}: `
      const describe = () => `${prefix}${group.names[index]}\nClick for its subgraph.`
      this.cells.push({ x, y, width: block.size, height: block.size, key: `${group.nodeType}:${nodeIndex}`, describe })
    })
    if (group.editType === "removed") context.stroke()
    else context.fill()
    context.globalAlpha = 1
  }

  drawClass(name, statusCounts, indices, block) {
    const { context, overview, fontSize: size } = this
    const { statuses } = overview.victims[this.victim]
    const labelY = block.y - 0.35 * size
    const countText = `${formatCount(statusCounts[0])} of ${formatCount(sumValues(statusCounts))}`
    const countWidth = this.drawText(countText, block.x + block.width, labelY, { size, align: "right", weight: 600, color: ATTACK_COLOR })
    this.drawText(name, block.x, labelY, { size, weight: 600, maxWidth: block.width - countWidth - size })
    const side = block.size - Math.min(1, block.size / 5)
    let currentStatus = null
    indices.forEach((node, index) => {
      const [x, y] = getCellPosition(block, index)
      const { color, isOutlined } = STATUS_STYLES[statuses[node]]
      // Parsing a color is slower than drawing a cell, and the cells are sorted by status.
      if (statuses[node] !== currentStatus) Object.assign(context, { fillStyle: color, strokeStyle: color, lineWidth: 1 })
      currentStatus = statuses[node]
      if (isOutlined) context.strokeRect(x + 0.5, y + 0.5, side - 1, side - 1)
      else context.fillRect(x, y, side, side)
      const key = `${overview.targetType}:${overview.nodes.indices[node]}`
      this.cells.push({ x, y, width: block.size, height: block.size, key, status: statuses[node], describe: () => this.describeTestNode(node) })
    })
  }

  describeTestNode(node) {
    const { nodes, classNames, maxHops, victims } = this.overview
    const { statuses, predictions } = victims[this.victim]
    const hops = nodes.distances[node]
    return [
      nodes.names[node],
      `True class: ${classNames[nodes.labels[node]]}. Predicted: ${classNames[predictions[node]]} (${STATUS_STYLES[statuses[node]].label}).`,
      hops ? `${hops} hop${hops > 1 ? "s" : ""} from the nearest edit.` : `More than ${maxHops} hops from every edit.`,
      "Click for its subgraph.",
    ].join("\n")
  }
}

function createOverviewLegend({ victims, maxHops, isSampled }, victim) {
  const entries = STATUS_STYLES.flatMap(({ label, color, isOutlined }, status) => {
    const count = sumValues(victims[victim].counts.map((counts) => counts[status]))
    const swatch = createSwatch(isOutlined ? "none" : color)
    swatch.style.border = isOutlined ? `1px solid ${color}` : ""
    return count || !status ? [createElement("span", {}, swatch, `${formatCount(count)} ${label}`)] : []
  })
  const note = `Bands lead from edits to their nearest test nodes, up to ${maxHops} hops.${isSampled ? " Marks are a sample." : ""}`
  return [...entries, createElement("span", { className: "muted", style: { "flex-basis": "100%" } }, note)]
}
