// Animation player: the diagram, each victim's prediction, and the playback controls.
// Names are inserted into the DOM only as text nodes, never as HTML.

const FRAME_MILLISECONDS = 700
const ZOOM_BUTTON_FACTOR = 1.5

function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className })
  element.append(...children)
  return element
}

function applyStyle(element, style) {
  Object.assign(element.style, style)
  return element
}

function createButton(symbol, name, onClick, title = name) {
  const properties = { type: "button", ariaLabel: name, title, onclick: onClick }
  return Object.assign(createElement("button", "", symbol), properties)
}

function createLegendEntry({ symbol, colour: color, text }) {
  return createElement("span", "", applyStyle(createElement("b", "", symbol), { color }), text)
}

class Player {
  // `handlers.onStep` is called when playback or scrubbing stops, not for intermediate frames.
  constructor(root, handlers = {}) {
    Object.assign(this, { root, handlers })
    this.canvas = Object.assign(createElement("div", "canvas"), { role: "img" })
    this.predictions = createElement("div", "predictions")
    this.victimPrediction = createElement("div", "victim-prediction")
    this.statusLine = createElement("div", "line status-line", this.victimPrediction)
    this.caption = createElement("div", "caption")
    this.events = createElement("div", "events")
    this.legend = createElement("div", "legend")
    this.slider = Object.assign(createElement("input", ""), { type: "range", min: 0, ariaLabel: "Step" })
    this.slider.oninput = () => this.pausePlayback().showFrame(this.slider.valueAsNumber)
    this.slider.onchange = () => this.emitStep()
    this.playButton = createButton("▶", "Play", () => (this.timer ? this.pausePlayback().emitStep() : this.startPlayback()))
    this.controls = createElement(
      "div",
      "controls",
      createButton("‹", "Step back", () => this.pausePlayback().showFrame(this.index - 1).emitStep()),
      this.playButton,
      createButton("›", "Step forward", () => this.pausePlayback().showFrame(this.index + 1).emitStep()),
      createElement("div", "timeline", this.events, this.slider),
    )
    this.zoomControls = createElement(
      "div",
      "zoom-controls",
      createButton("+", "Zoom in", () => this.view.scaleZoom(ZOOM_BUTTON_FACTOR), "Zoom in (Ctrl + wheel). Drag to pan."),
      createButton("−", "Zoom out", () => this.view.scaleZoom(1 / ZOOM_BUTTON_FACTOR)),
      createButton("↺", "Reset view", () => this.view.resetView()),
    )
    this.key = createElement("div", "key")
    this.diagram = createElement("div", "diagram", createElement("div", "canvas-area", this.canvas, this.zoomControls), this.key)
    this.viewport = createElement("div", "viewport", this.diagram, this.predictions)
    root.classList.add("player")
    root.replaceChildren(this.controls, this.statusLine, this.viewport, this.legend)
    new ResizeObserver(() => this.collapseLegendOverflow()).observe(this.legend)
  }

  // Options: the initial `step` (default: the last), the canvas's `height` in pixels, its accessible
  // `description`, and the highlighted `edge`. With `isCompact`, the player fills the height of its root
  // instead of using `height`, and shows only the prediction of the victim named `victimLabel`. With
  // `hasSharedKey`, the nodes always have their symbols, and the caller shows the key.
  loadAnimation(animation, { step, height, description, edge, isCompact = false, victimLabel, hasSharedKey = false }) {
    Object.assign(this, { animation, isCompact, victimLabel })
    const frames = animation.frames ?? []
    this.root.classList.toggle("compact", isCompact)
    this.renderLegend()
    this.viewport.hidden = !frames.length
    this.controls.hidden = frames.length < 2
    this.statusLine.hidden = !isCompact || !frames.length
    if (!frames.length) return
    const captionParent = isCompact ? this.statusLine : this.controls
    captionParent.append(this.caption)
    this.diagram.style.height = isCompact ? "" : `min(${height / 16}rem, max(300px, 100vh - 29rem))`
    this.canvas.ariaLabel = description
    this.predictions.hidden = isCompact || !frames[0].predictions.length
    this.slider.max = frames.length - 1
    this.renderEvents()
    this.view ??= new DiagramView(this.canvas, this.zoomControls, this.key, this.handlers)
    const { glyphs } = animation
    const allNodes = [...new Map(glyphs.filter((glyph) => glyph.shape).map((node) => [node.id, node])).values()]
    Object.assign(this.view, { selectedEdge: edge, hasSharedKey, allNodes, allEdges: glyphs.filter((glyph) => glyph.from) })
    this.key.replaceChildren(...animation.key.map((entry) => this.renderKeyEntry(entry)))
    this.showFrame(this.findFrameIndex(step ?? Infinity))
  }

  renderKeyEntry({ id, symbol, text }) {
    const entry = createElement("div", "", createElement("b", "", symbol), createElement("span", "", text))
    return Object.assign(entry, { title: text, onclick: () => this.handlers.onNode?.(id) })
  }

  findFrameIndex(step) {
    return this.animation.frames.findLastIndex((frame) => frame.step <= step)
  }

  // Render a tick mark per event, and the label of the first.
  renderEvents() {
    const elements = this.animation.events.flatMap(([step, text], index) => {
      const left = `${(100 * this.findFrameIndex(step)) / (this.animation.frames.length - 1)}%`
      const title = `${text} at step ${step}`
      const tick = applyStyle(createElement("i", ""), { left })
      // A shift by the same fraction of its own width keeps the label within the timeline.
      const label = applyStyle(createElement("span", "", title), { left, translate: `-${left}` })
      return (index ? [tick] : [tick, label]).map((element) => Object.assign(element, { title }))
    })
    this.events.replaceChildren(...elements)
  }

  renderLegend() {
    const { legend, classes } = this.animation
    if (!this.isCompact) return this.legend.replaceChildren(...legend.map(createLegendEntry))
    const isClassEntry = (entry) => classes.some(({ text }) => text === entry.text)
    const entries = legend.toSorted((a, b) => isClassEntry(b) - isClassEntry(a))
    const popup = createElement("div", "legend-popup", ...legend.map(createLegendEntry))
    const disclosure = createElement("details", "", createElement("summary", "", "Legend"), popup)
    this.legend.replaceChildren(...entries.map(createLegendEntry), disclosure)
    this.collapseLegendOverflow()
  }

  // Hide the entries that do not fit the compact legend's one line. Its popup lists all entries.
  collapseLegendOverflow() {
    if (!this.isCompact) return
    const entries = [...this.legend.querySelectorAll(":scope > span")]
    for (const entry of entries) entry.hidden = false
    while (entries.length && this.legend.scrollWidth > this.legend.clientWidth) entries.pop().hidden = true
  }

  get step() {
    return this.animation.frames[this.index].step
  }

  showFrame(index) {
    const { frames, glyphs } = this.animation
    this.slider.value = this.index = Math.min(Math.max(index, 0), frames.length - 1)
    const frame = frames[this.index]
    const [nodes, edges] = [frame.nodes, frame.edges].map((indices) => indices.map((i) => glyphs[i]))
    this.view.showDiagram({ nodes, edges })
    this.slider.ariaValueText = this.caption.textContent = frame.caption
    if (this.isCompact) this.renderVictimPrediction(frame.predictions)
    else this.renderPredictionColumn(frame.predictions)
    return this
  }

  // An unclassified node has no prediction, so the line shows the victim's score instead.
  renderVictimPrediction(predictions) {
    const prediction = predictions.find(({ name }) => name === this.victimLabel)
    if (!prediction) return this.victimPrediction.replaceChildren()
    const text = prediction.prediction_text || `micro-F1 ${prediction.score}`
    this.victimPrediction.replaceChildren(createElement("b", "", prediction.name), ` ${text}`)
  }

  renderPredictionColumn(predictions) {
    const heading = createElement("div", "line heading", "Victim", createElement("span", "", "micro-F1"))
    this.predictions.replaceChildren(heading, ...predictions.map((prediction) => this.renderPrediction(prediction)))
  }

  renderPrediction({ name, probabilities, prediction_text: predictionText, score }) {
    const segments = probabilities.map((probability, label) => {
      const { colour: color, textColor, text } = this.animation.classes[label]
      const segment = createElement("span", "", probability > 0.12 ? text.split(":")[0] : "")
      segment.title = `${text}, ${(100 * probability).toFixed(1)}%`
      return applyStyle(segment, { width: `${100 * probability}%`, background: color, color: textColor })
    })
    const scoreElement = createElement("span", "score", score)
    const header = createElement("div", "line", createElement("b", "", name), scoreElement)
    const body = probabilities.length
      ? [createElement("div", "probabilities", ...segments), createElement("div", "prediction-text", predictionText)]
      : []
    return createElement("div", "prediction", header, ...body)
  }

  startPlayback() {
    if (this.index === this.animation.frames.length - 1) this.showFrame(0)
    Object.assign(this.playButton, { textContent: "❚❚", ariaLabel: "Pause", title: "Pause" })
    this.timer = setInterval(() => {
      this.showFrame(this.index + 1)
      if (this.index === this.animation.frames.length - 1) this.pausePlayback().emitStep()
    }, FRAME_MILLISECONDS * Math.min(1, 15 / this.animation.frames.length))
  }

  pausePlayback() {
    this.timer = clearInterval(this.timer)
    Object.assign(this.playButton, { textContent: "▶", ariaLabel: "Play", title: "Play" })
    return this
  }

  emitStep() {
    this.handlers.onStep?.(this.step)
  }
}
