// Canvas renderer of one diagram. vis-network draws the glyphs and does the hit testing. Labels are
// drawn here, because vis-network lets them overlap. `vis` is defined earlier in the bundled script.

const NETWORK_OPTIONS = {
  physics: false,
  // vis-network's own resize handler rescales the view after it emits "resize", which crops the diagram.
  autoResize: false,
  nodes: { borderWidth: 4, chosen: false },
  edges: { smooth: false, chosen: false, selfReference: { size: 30, angle: Math.PI / 2 } },
  interaction: { tooltipDelay: 80, zoomView: false, dragView: true, dragNodes: false, hover: true },
}
const [MIN_ZOOM, MAX_ZOOM] = [1, 8]
const WHEEL_PIXELS_PER_ZOOM_DOUBLING = 200
// Glyphs are scaled down in a canvas whose shorter side is below this many font sizes.
const FULL_SIZE_CANVAS_EM = 27
const STAR_SIZE_SCALE = 1.45

function clampValue(value, min, max) {
  return Math.min(Math.max(value, min), max)
}

// Zooming scales the node positions, but not the glyphs or the text, so it reveals omitted labels.
class DiagramView {
  // `overlay` is an element above the canvas, which labels avoid. `key` is a sibling of the canvas's
  // parent. It is shown, and the nodes have their symbols, unless every name fits beside its node.
  constructor(element, overlay, key, handlers) {
    Object.assign(this, { element, overlay, key, nodes: [], edges: [], selectedEdge: null })
    // The glyphs of all frames, so that the key does not come and go during playback.
    Object.assign(this, { allNodes: [], allEdges: [], hasSharedKey: false })
    this.measuringContext = document.createElement("canvas").getContext("2d")
    // `center` is the point in the middle of the canvas, in normalized coordinates from −1 to 1.
    Object.assign(this, { zoom: MIN_ZOOM, center: { x: 0, y: 0 } })
    this.network = element.network = new vis.Network(element, {}, NETWORK_OPTIONS)
    new ResizeObserver(() => this.drawDiagram()).observe(element)
    element.addEventListener("wheel", (event) => this.handleWheel(event), { passive: false })
    this.network.on("dragEnd", () => this.panToPosition(this.network.getViewPosition()))
    this.network.on("beforeDrawing", (context) => this.drawBackground(context))
    this.network.on("afterDrawing", (context) => this.drawLabels(context))
    this.network.on("click", ({ nodes, edges }) => {
      const edge = this.edges[edges[0]]
      if (nodes.length) handlers.onNode?.(nodes[0])
      else if (edge) handlers.onEdge?.([edge.relation, edge.from, edge.to])
    })
    const makeCursorSetter = (cursor) => () => (element.style.cursor = handlers.onNode ? cursor : "")
    for (const elementType of ["Node", "Edge"]) {
      this.network.on(`hover${elementType}`, makeCursorSetter("pointer"))
      this.network.on(`blur${elementType}`, makeCursorSetter(""))
    }
  }

  showDiagram(diagram) {
    const hasNewCenterNode = diagram.nodes[0]?.id !== this.nodes[0]?.id
    Object.assign(this, diagram)
    if (hasNewCenterNode) this.resetView()
    else this.drawDiagram()
  }

  resetView() {
    Object.assign(this, { zoom: MIN_ZOOM, center: { x: 0, y: 0 } }).drawDiagram()
  }

  // Multiply the zoom by `factor`. The point at `offset` pixels from the canvas's center stays fixed.
  scaleZoom(factor, offset = { x: 0, y: 0 }) {
    const zoom = clampValue(this.zoom * factor, MIN_ZOOM, MAX_ZOOM)
    if (zoom === MIN_ZOOM) return this.resetView()
    for (const axis of "xy") {
      const shift = (offset[axis] / this.halfExtent[axis]) * (1 - this.zoom / zoom)
      this.center[axis] = clampValue(this.center[axis] + shift, -1, 1)
    }
    Object.assign(this, { zoom }).drawDiagram()
  }

  // Center the view on `position`, in pixels, limited to the diagram's bounding box.
  panToPosition(position) {
    for (const axis of "xy") this.center[axis] = clampValue(position[axis] / this.halfExtent[axis], -1, 1)
    this.drawDiagram()
  }

  // Without a modifier key, the wheel scrolls the page. A touchpad's pinch gesture sets `ctrlKey`.
  handleWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return
    event.preventDefault()
    const factor = 2 ** (-event.deltaY / WHEEL_PIXELS_PER_ZOOM_DOUBLING)
    this.scaleZoom(factor, this.getOffsetFromCenter(event.clientX, event.clientY))
  }

  getOffsetFromCenter(clientX, clientY) {
    const { x, y, width, height } = this.element.getBoundingClientRect()
    return { x: clientX - x - width / 2, y: clientY - y - height / 2 }
  }

  // Convert the normalized positions and sizes of `nodes` to pixels in a canvas of the given size.
  positionNodes(nodes, width, height, zoom) {
    const computeHalfExtent = (length, maxMarginEm) => {
      const margin = clampValue(length / 9, 2.4 * this.fontSize, maxMarginEm * this.fontSize)
      return zoom * Math.max(length / 2 - margin, 40)
    }
    const halfExtent = { x: computeHalfExtent(width, 5), y: computeHalfExtent(height, 3.6) }
    const canvasEm = (zoom * Math.min(width, height)) / this.fontSize
    const glyphScale = (clampValue(canvasEm / FULL_SIZE_CANVAS_EM, 0.9, 1) * this.fontSize) / 13
    const entries = nodes.map((node) => {
      const [x, y] = [node.normalizedPosition[0] * halfExtent.x, node.normalizedPosition[1] * halfExtent.y]
      const size = node.size * glyphScale * (node.shape === "star" ? STAR_SIZE_SCALE : 1)
      return [node.id, { ...node, x, y, size }]
    })
    return { halfExtent, positionedNodes: new Map(entries) }
  }

  // Check whether every name fits beside its node in the area of the canvas and the key.
  canPlaceAllNames(font) {
    const { clientWidth: width, clientHeight: height } = this.key.parentElement
    const { positionedNodes } = this.positionNodes(this.allNodes, width, height, MIN_ZOOM)
    const context = Object.assign(this.measuringContext, { font })
    const bounds = { x: 0, y: 0, width, height }
    const overlayBox = { x: -width / 2, y: height / 2, width: 2 * this.overlay.offsetWidth, height: 2 * this.overlay.offsetHeight }
    const placer = new LabelPlacer(context, this.fontSize, positionedNodes, this.allEdges, bounds, [overlayBox])
    return positionedNodes.values().every((node) => placer.placeNodeName(node))
  }

  drawDiagram() {
    const style = getComputedStyle(this.element)
    this.fontSize = parseFloat(style.fontSize) || 13
    const hasSymbols = this.allNodes.some((node) => node.symbol)
    this.showsSymbols = this.hasSharedKey || (hasSymbols && !this.canPlaceAllNames(`${this.fontSize}px ${style.fontFamily}`))
    this.key.hidden = this.hasSharedKey || !this.showsSymbols
    const { clientWidth: width, clientHeight: height } = this.element
    this.element.classList.toggle("zoomed", this.zoom > MIN_ZOOM)
    Object.assign(this, this.positionNodes(this.nodes, width, height, this.zoom))
    const { nodes, edges } = this.network.body.data
    edges.clear()
    nodes.clear()
    nodes.add([...this.positionedNodes.values()])
    edges.add(this.edges.map((edge, id) => ({ ...edge, id })))
    if (!width || !height) return
    this.network.setSize()
    const position = { x: this.center.x * this.halfExtent.x, y: this.center.y * this.halfExtent.y }
    this.network.moveTo({ position, scale: 1 })
  }

  drawBackground(context) {
    context.save()
    const [from, to] = (this.selectedEdge ?? []).slice(1).map((key) => this.positionedNodes.get(key))
    if (from && to) {
      Object.assign(context, { strokeStyle: "rgba(240, 200, 40, 0.55)", lineWidth: 16 })
      context.beginPath()
      context.moveTo(from.x, from.y)
      context.lineTo(to.x, to.y)
      context.stroke()
    }
    context.restore()
  }

  // A label that has no free position is omitted.
  drawLabels(context) {
    if (!this.positionedNodes) return
    const style = getComputedStyle(this.element)
    const nodes = [...this.positionedNodes.values()]
    context.save()
    Object.assign(context, { textAlign: "center", textBaseline: "middle", lineJoin: "round" })
    for (const node of nodes) {
      const text = this.showsSymbols ? node.symbol : node.innerLabel
      const size = Math.min(node.size, this.fontSize) * (text.length > 2 ? 0.8 : 0.95)
      // The page shows through a faded node and between a star's points, so the page's color is legible.
      context.fillStyle = node.opacity < 1 || node.shape === "star" ? style.color : node.textColor
      context.font = `600 ${size}px ${style.fontFamily}`
      context.fillText(text, node.x, node.y + 1)
    }
    context.font = `${this.fontSize}px ${style.fontFamily}`
    const outlineColor = style.getPropertyValue("--st-background-color")
    Object.assign(context, { fillStyle: style.color, strokeStyle: outlineColor, lineWidth: 4 })
    const drawLabel = (label, opacity = 1) =>
      label?.lines.forEach((line, index) => {
        const y = label.box.y - label.box.height / 2 + LINE_HEIGHT_EM * this.fontSize * (index + 0.55)
        context.globalAlpha = 1
        context.strokeText(line, label.box.x, y)
        context.globalAlpha = clampValue(opacity, 0.6, index < label.numNameLines ? 1 : 0.7)
        context.fillText(line, label.box.x, y)
      })

    const viewPosition = this.network.getViewPosition()
    const bounds = { ...viewPosition, width: this.element.clientWidth, height: this.element.clientHeight }
    const { x, y, width, height } = this.overlay.getBoundingClientRect()
    const offset = this.getOffsetFromCenter(x + width / 2, y + height / 2)
    const overlayBox = { x: viewPosition.x + offset.x, y: viewPosition.y + offset.y, width, height }
    const placer = new LabelPlacer(context, this.fontSize, this.positionedNodes, this.edges, bounds, [overlayBox])
    const showsNames = !this.showsSymbols || this.zoom > MIN_ZOOM
    const unnamedNodes = nodes.filter((node) => {
      const label = showsNames ? placer.placeNodeName(node) : undefined
      drawLabel(label, node.opacity)
      return !label
    })
    for (const edge of this.edges.filter((edge) => edge.name)) drawLabel(placer.placeEdgeLabel(edge))
    for (const node of unnamedNodes.filter((node) => node.tag)) {
      const box = placer.placeNodeLabel(node, [node.tag])
      drawLabel(box && { box, lines: [node.tag], numNameLines: 0 }, node.opacity)
    }
    context.restore()
  }
}
