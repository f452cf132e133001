// The sliders, each with exact entry and a response curve, and HeTa's schedule.

const MU_PREFIX = "mu:"
const MAX_LABELED_STEPS = 16

// The position of `value` on a slider whose `stops` are evenly spaced, from 0 to 1.
function findSliderPosition(stops, value) {
  const upper = stops.findIndex((stop) => stop >= value)
  if (upper <= 0) return upper === 0 ? 0 : 1
  const fraction = (value - stops[upper - 1]) / (stops[upper] - stops[upper - 1])
  return (upper - 1 + fraction) / (stops.length - 1)
}

function computeMean(values) {
  return sumValues(values) / values.length
}

class SliderControl {
  // `handlers.onCommit` receives the value when the slider is released or a number is entered.
  constructor(name, tooltip, handlers) {
    Object.assign(this, { name, tooltip, handlers, points: [] })
    this.scale = name === "rate" ? 100 : 1
    this.relation = name.startsWith(MU_PREFIX) ? name.slice(MU_PREFIX.length) : null
    this.title = this.relation
      ? createButton({ className: "slider-title link ellipsis", onclick: () => handlers.onSelect(this.relation) })
      : createElement("span", { className: "slider-title ellipsis" })
    this.range = createElement("input", { type: "range", min: 0, step: 1 })
    this.number = createElement("input", { type: "number", step: "any" })
    this.curve = createSvgElement("svg", { class: "curve", viewBox: "0 0 1 1", preserveAspectRatio: "none" })
    this.ticks = createElement("div", { className: "ticks" })
    const track = createElement("div", { className: "track" }, this.curve, this.ticks, this.range)
    const className = `slider ${this.relation ? "weight" : ""}`
    this.element = createElement("div", { className }, this.title, this.number, track)
    this.element.dataset.name = name

    this.range.oninput = () => {
      this.isEditing = true
      this.showValue(this.slider.stops[this.range.valueAsNumber])
    }
    this.range.onchange = () => this.commitValue(this.slider.stops[this.range.valueAsNumber])
    this.number.oninput = () => (this.isEditing = true)
    this.number.onchange = () => this.commitValue(Number((this.number.valueAsNumber / this.scale).toPrecision(12)))
    this.range.onpointerup = this.range.onblur = this.number.onblur = () => (this.isEditing = false)
    this.curve.onclick = (event) => this.points.length && this.commitValue(this.findNearestPoint(event)[0])
    this.curve.onpointermove = (event) => this.points.length && tooltip.showText(this.describePoint(event), event)
    this.curve.onpointerleave = () => tooltip.hideText()
  }

  commitValue(value) {
    this.isEditing = false
    this.showValue(Number.isFinite(value) ? value : this.slider.value)
    if (Number.isFinite(value)) this.handlers.onCommit(value)
  }

  formatValue(value) {
    return this.relation ? String(Number(value.toFixed(3))) : String(Number((value * this.scale).toPrecision(10)))
  }

  showValue(value) {
    const { stops } = this.slider
    this.range.value = Math.round(findSliderPosition(stops, value) * (stops.length - 1))
    this.range.ariaValueText = this.number.value = this.formatValue(value)
  }

  // With `isPending`, the browser is ahead of `slider`, so the displayed value is kept.
  updateControl(slider, { isPending, color, isSelected }) {
    const isNew = !this.slider
    this.slider = slider
    const title = this.scale === 100 ? `${slider.title} (%)` : slider.title
    Object.assign(this.title, { textContent: title, title: `${title}. ${slider.description}` })
    this.range.ariaLabel = this.number.ariaLabel = this.relation ? `μ of ${title}` : title
    this.range.max = slider.stops.length - 1
    if (color) this.element.style.setProperty("--color", color)
    this.element.classList.toggle("is-selected", isSelected)
    if (isNew || !(isPending || this.isEditing)) this.showValue(slider.value)
  }

  // `points` holds a value and its drop per seed. `range` is the drops at the bottom and the top.
  drawCurve(points, breakpoints, [minDrop, maxDrop]) {
    const { stops, value, default: defaultValue } = this.slider
    this.points = points
    const formatPath = (pairs, suffix = "") =>
      pairs.map(([x, drop]) => `${findSliderPosition(stops, x)},${(maxDrop - drop) / (maxDrop - minDrop)}${suffix}`)
    const reduceDrops = (reduce) => points.map(([x, drops]) => [x, reduce(drops)])
    const means = reduceDrops(computeMean)
    const band = [...reduceDrops((drops) => Math.min(...drops)), ...reduceDrops((drops) => Math.max(...drops)).reverse()]
    const paths = {
      band: formatPath(band).join("L"),
      mean: formatPath(means).join("L"),
      points: formatPath(means, "h0").join("M"),
      current: formatPath(means.filter(([x]) => x === value), "h0").join("M"),
    }
    this.curve.replaceChildren(
      ...Object.entries(paths).map(([name, path]) => createSvgElement("path", { class: name, d: path && `M${path}` })),
    )
    const createTick = (position, className = "") => createElement("i", { className, style: { left: `${100 * position}%` } })
    const halfStep = 0.5 / (stops.length - 1)
    this.ticks.replaceChildren(
      ...breakpoints.map((stop) => createTick(findSliderPosition(stops, stop) - halfStep)),
      ...(defaultValue === null ? [] : [createTick(findSliderPosition(stops, defaultValue), "default")]),
    )
  }

  findNearestPoint({ clientX }) {
    const { left, width } = this.curve.getBoundingClientRect()
    const computeDistance = ([x]) => Math.abs(left + width * findSliderPosition(this.slider.stops, x) - clientX)
    return this.points.toSorted((a, b) => computeDistance(a) - computeDistance(b))[0]
  }

  describePoint(event) {
    const [value, drops] = this.findNearestPoint(event)
    const range = `${formatDecimal(Math.min(...drops))} to ${formatDecimal(Math.max(...drops))} over ${drops.length} seeds`
    const dropText = `Mean F1 drop: ${formatDecimal(computeMean(drops))} points${drops.length > 1 ? ` (${range})` : ""}`
    return `${this.range.ariaLabel} = ${this.formatValue(value)}\n${dropText}\nClick to set it.`
  }
}

// One cell per step, in its relation's color, with the initials of the injected type.
function renderSchedule(element, schedule, relationColors, selectedRelation) {
  const isDense = schedule.length > MAX_LABELED_STEPS
  element.classList.toggle("is-dense", isDense)
  element.ariaLabel = `Relation of each step: ${schedule.map(([relation]) => relation).join(", ")}`
  renderIfChanged(element, [schedule, selectedRelation], () =>
    schedule.map(([relation, nodeType], index) => {
      const opacity = !selectedRelation || relation === selectedRelation ? 1 : 0.3
      const background = relationColors[relation]
      const style = { background, opacity, color: `contrast-color(${background})` }
      const title = `Step ${index + 1}: injects ${nodeType} nodes on ${relation}`
      return createElement("span", { title, style }, isDense ? "" : nodeType.slice(0, 2))
    }),
  )
}
