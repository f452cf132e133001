// Placement of a diagram's labels. A box is { x, y, width, height } with (x, y) at its center.

const LINE_HEIGHT_EM = 1.15
// A name that needs more or longer lines than this is listed in the key.
const [MAX_NAME_LINES, MAX_LINE_CHARACTERS] = [2, 24]
const NUM_LABEL_DIRECTIONS = 16
// Fainter edges may pass under a label.
const MIN_OBSTACLE_OPACITY = 0.4

function wrapText(text, width) {
  const lines = []
  for (const word of text.split(/\s+/)) {
    if (lines.length && lines.at(-1).length + word.length < width) lines.push(`${lines.pop()} ${word}`)
    else lines.push(word)
  }
  return lines
}

function hasOverlap(a, b) {
  return 2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height
}

function intersectsSegment(box, from, to) {
  const [dx, dy] = [to.x - from.x, to.y - from.y]
  const segmentBox = { x: from.x + dx / 2, y: from.y + dy / 2, width: Math.abs(dx), height: Math.abs(dy) }
  const normalOffset = Math.abs(dx * (box.y - from.y) - dy * (box.x - from.x))
  return hasOverlap(box, segmentBox) && 2 * normalOffset < Math.abs(dx) * box.height + Math.abs(dy) * box.width
}

function measureGap(box, node) {
  const [dx, dy] = [Math.abs(node.x - box.x) - box.width / 2, Math.abs(node.y - box.y) - box.height / 2]
  return Math.hypot(Math.max(dx, 0), Math.max(dy, 0)) - node.size
}

// Reserves boxes inside `bounds` that overlap no node, no earlier label, and none of `obstacles`.
class LabelPlacer {
  // `nodes` maps ids to positioned nodes. The context's font must be the labels' font.
  constructor(context, fontSize, nodes, edges, bounds, obstacles = []) {
    Object.assign(this, { context, fontSize, nodes, bounds })
    const nodeBoxes = [...nodes.values()].map(({ x, y, size }) => ({ x, y, width: 2 * size, height: 2 * size }))
    this.occupiedBoxes = [...nodeBoxes, ...obstacles]
    this.segments = edges
      .filter((edge) => edge.color.opacity >= MIN_OBSTACLE_OPACITY)
      .map((edge) => [nodes.get(edge.from), nodes.get(edge.to)])
  }

  measureLines(lines) {
    const width = Math.max(...lines.map((line) => this.context.measureText(line).width)) + 4
    return { width, height: LINE_HEIGHT_EM * this.fontSize * lines.length }
  }

  reserveBox(boxes) {
    const { bounds } = this
    const box = boxes.find(
      (box) =>
        2 * Math.abs(box.x - bounds.x) + box.width <= bounds.width &&
        2 * Math.abs(box.y - bounds.y) + box.height <= bounds.height &&
        !this.occupiedBoxes.some((other) => hasOverlap(box, other)),
    )
    if (box) this.occupiedBoxes.push(box)
    return box
  }

  // The box is nearer to its node than to any other, and preferably on the side away from the center.
  placeNodeLabel(node, lines, mayCrossEdges = false) {
    const { width, height } = this.measureLines(lines)
    const directions = Array.from({ length: NUM_LABEL_DIRECTIONS }, (_, index) => {
      const angle = (2 * Math.PI * index) / NUM_LABEL_DIRECTIONS
      return { x: Math.cos(angle), y: Math.sin(angle) }
    })
    const rankDirection = ({ x, y }) => Math.abs(y) + 0.5 * (x * Math.sign(node.x) + y * Math.sign(node.y))
    directions.sort((a, b) => rankDirection(b) - rankDirection(a))
    const boxes = [1.3 * node.size + 2, 1.3 * node.size + 2 + this.fontSize].flatMap((gap) =>
      directions.map(({ x, y }) => {
        const scale = 1 / Math.max(Math.abs(x), Math.abs(y))
        const offset = (direction, length) => direction * (gap + (scale * length) / 2)
        return { x: node.x + offset(x, width), y: node.y + offset(y, height), width, height }
      }),
    )
    const otherNodes = [...this.nodes.values()].filter((other) => other !== node)
    return this.reserveBox(
      boxes
        .filter((box) => otherNodes.every((other) => measureGap(box, other) > measureGap(box, node)))
        .filter((box) => mayCrossEdges || !this.segments.some((segment) => intersectsSegment(box, ...segment))),
    )
  }

  // Return the box and lines of a node's whole name and its tag, or undefined if they do not fit.
  placeNodeName(node) {
    for (const width of [MAX_LINE_CHARACTERS, MAX_LINE_CHARACTERS / 2]) {
      const nameLines = wrapText(node.name, width)
      const isShort = nameLines.length <= MAX_NAME_LINES && nameLines.every((line) => line.length <= MAX_LINE_CHARACTERS)
      const lines = [...nameLines, node.tag].filter(Boolean)
      // A node without a symbol has no entry in the key, so its name is drawn at almost any cost.
      const box = node.symbol
        ? isShort && this.placeNodeLabel(node, lines)
        : this.placeNodeLabel(node, lines) ?? this.placeNodeLabel(node, lines, true)
      if (box) return { box, lines, numNameLines: nameLines.length }
    }
  }

  placeEdgeLabel(edge) {
    const lines = edge.name.split("\n")
    const [from, to] = [this.nodes.get(edge.from), this.nodes.get(edge.to)]
    const interpolatePosition = (t) => ({ x: from.x + t * (to.x - from.x), y: from.y + t * (to.y - from.y) })
    const positions =
      from === to ? [{ x: from.x, y: from.y - 75 }] : [0.5, 0.62, 0.38, 0.74, 0.26].map(interpolatePosition)
    const box = this.reserveBox(positions.map((position) => ({ ...position, ...this.measureLines(lines) })))
    return box && { box, lines, numNameLines: lines.length }
  }
}
