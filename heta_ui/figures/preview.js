// The figure's preview: the rendered file, with a draggable handle over each node.
// Boxes are fractions of the picture. Positions are from −1 to 1 within their panel's box.

const KEYBOARD_STEP = 0.05
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }
const MIN_DRAG_PIXELS = 3

function clampCoordinate(value) {
  return Math.round(100 * Math.min(Math.max(value, -1), 1)) / 100
}

class FigurePreview {
  constructor(root) {
    Object.assign(this, { root, image: root.querySelector("img"), lines: root.querySelector("svg") })
    // Moves that the picture does not show yet. Streamlit may merge reruns, so all are sent each time.
    this.pendingPositions = {}
    this.handles = new Map()
  }

  showFigure(data) {
    if (data.scope !== this.data?.scope) this.pendingPositions = {}
    this.data = data
    Object.assign(this.image, { src: data.image, alt: data.description })
    this.root.style.width = `${data.widthInches}in`
    this.root.classList.toggle("fitted", data.isFitted)
    const staleIds = new Set(this.handles.keys())
    for (const [panelIndex, panel] of data.panels.entries()) {
      for (const node of panel.nodes) {
        if (String(this.pendingPositions[node.key]) === String(node.position)) delete this.pendingPositions[node.key]
        const id = `${panelIndex} ${node.key}`
        staleIds.delete(id)
        if (!this.handles.has(id)) this.handles.set(id, this.createHandle())
        Object.assign(this.handles.get(id), { panel, node, title: node.name, ariaLabel: `Move ${node.symbol} in panel ${panel.letter}` })
      }
    }
    for (const id of staleIds) {
      this.handles.get(id).remove()
      this.handles.delete(id)
    }
    this.drawHandles()
  }

  createHandle() {
    const handle = this.root.appendChild(Object.assign(document.createElement("button"), { type: "button" }))
    handle.onpointerdown = (event) => {
      handle.setPointerCapture(event.pointerId)
      this.drag = { x: event.clientX, y: event.clientY, position: this.getPosition(handle.node), hasMoved: false }
    }
    handle.onpointermove = (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) return
      const offset = [event.clientX - this.drag.x, event.clientY - this.drag.y]
      this.drag.hasMoved ||= Math.hypot(...offset) >= MIN_DRAG_PIXELS
      const { width, height } = this.image.getBoundingClientRect()
      const halfSize = [(width * handle.panel.box.width) / 2, (height * handle.panel.box.height) / 2]
      const position = this.drag.position.map((value, axis) => value + offset[axis] / halfSize[axis])
      if (this.drag.hasMoved) this.moveNode(handle.node, position)
    }
    handle.onpointerup = () => this.drag?.hasMoved && this.sendPositions(this.pendingPositions)
    handle.onkeydown = (event) => {
      const direction = ARROW_DIRECTIONS[event.key]
      if (!direction) return
      event.preventDefault()
      this.moveNode(handle.node, this.getPosition(handle.node).map((value, axis) => value + KEYBOARD_STEP * direction[axis]))
    }
    handle.onkeyup = (event) => event.key in ARROW_DIRECTIONS && this.sendPositions(this.pendingPositions)
    return handle
  }

  getPosition(node) {
    return this.pendingPositions[node.key] ?? node.position
  }

  moveNode(node, position) {
    this.pendingPositions[node.key] = position.map(clampCoordinate)
    this.drawHandles()
  }

  // A moved node is drawn with its edges in every panel, until the picture shows it.
  drawHandles() {
    const convertToPercent = ({ box }, node) => {
      const [x, y] = this.getPosition(node)
      return [`${100 * (box.x + (x * box.width) / 2)}%`, `${100 * (box.y + (y * box.height) / 2)}%`]
    }
    this.lines.replaceChildren()
    for (const handle of this.handles.values()) {
      const { panel, node } = handle
      const isMoved = node.key in this.pendingPositions
      const [left, top] = convertToPercent(panel, node)
      Object.assign(handle.style, { left, top })
      Object.assign(handle, { className: isMoved ? "moved" : "", textContent: isMoved ? node.symbol : "" })
      for (const neighbor of isMoved ? panel.nodes.filter(({ key }) => node.neighbors.includes(key)) : []) {
        const line = this.lines.appendChild(document.createElementNS(this.lines.namespaceURI, "line"))
        const [x2, y2] = convertToPercent(panel, neighbor)
        for (const [name, value] of Object.entries({ x1: left, y1: top, x2, y2 })) line.setAttribute(name, value)
      }
    }
  }
}

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".preview")
  root.preview ??= new FigurePreview(root)
  root.preview.sendPositions = (positions) => setTriggerValue("positions", { ...positions })
  root.preview.showFigure(data)
}
