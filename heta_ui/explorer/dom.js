// DOM and number helpers. Names are inserted only as text nodes, never as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg"
const ATTACK_COLOR = "#D55E00"

// `properties.style` holds CSS declarations, which may be custom properties.
function createElement(tag, { style = {}, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties)
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value)
  element.append(...children)
  return element
}

function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tag)
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value)
  element.append(...children)
  return element
}

function createButton(properties, ...children) {
  return createElement("button", { type: "button", ...properties }, ...children)
}

function createSwatch(color) {
  return createElement("span", { className: "swatch", style: { background: color } })
}

// Call `render` only if `inputs` differ from the last call's, so that focus and hover survive polls.
function renderIfChanged(element, inputs, render) {
  const json = JSON.stringify(inputs)
  if (element.renderedInputs === json) return
  element.renderedInputs = json
  const root = element.getRootNode()
  const listFocusable = () => [...element.querySelectorAll("button, select")]
  const focusIndex = listFocusable().indexOf(root.activeElement)
  element.replaceChildren(...render())
  listFocusable()[focusIndex]?.focus({ preventScroll: true })
}

function renderOptions(select, options, value) {
  renderIfChanged(select, options, () => options.map(([value, label]) => new Option(label, value)))
  select.value = value
}

function formatDecimal(value, decimals = 1) {
  if (value === null) return "–"
  const text = value.toFixed(decimals)
  return Number(text) === 0 ? text.replace("-", "") : text.replace("-", "−")
}

function formatSigned(value) {
  return `${Number(value.toFixed(1)) > 0 ? "+" : ""}${formatDecimal(value)}`
}

function formatCount(count) {
  return Math.round(count).toLocaleString("en-US")
}

function sumValues(values) {
  return values.reduce((total, value) => total + value, 0)
}

class Tooltip {
  constructor(element) {
    this.element = element
  }

  showText(text, { clientX, clientY }) {
    Object.assign(this.element, { textContent: text, hidden: !text })
    const { offsetWidth, offsetHeight } = this.element
    const left = Math.min(clientX + 14, innerWidth - offsetWidth - 8)
    const top = clientY + 16 + offsetHeight > innerHeight ? clientY - offsetHeight - 8 : clientY + 16
    Object.assign(this.element.style, { left: `${left}px`, top: `${top}px` })
  }

  hideText() {
    this.element.hidden = true
  }
}
