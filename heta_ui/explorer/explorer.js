// The Explorer's screen. It draws the data of screen.py, and sends the user's actions to state.py.
// Streamlit may merge reruns, so each action is resent until the server acknowledges its number.

const SETTING_ACTIONS = ["dataset", "method", "mode", "slider", "setting", "restore"]
const METRIC_OPTIONS = [["micro_f1", "Micro-F1"], ["macro_f1", "Macro-F1"]]
const METRIC_DEFINITIONS = {
  micro_f1: ["Micro-F1", " is the percentage that it classifies correctly."],
  macro_f1: ["Macro-F1", " is its F1 score in percent, averaged over the classes."],
}
const VICTIM_DEFINITIONS = { evasion: "trained before the attack", poisoning: "retrained after the attack" }

class Explorer {
  constructor(root) {
    Object.assign(this, { root, clientId: String(Math.random()), actionCount: 0, actions: [], controls: new Map() })
    this.elements = Object.fromEntries([...root.querySelectorAll("[id]")].map((element) => [element.id, element]))
    this.tooltip = new Tooltip(this.elements.tooltip)
    this.overview = new AttackOverview(this.elements.overview.firstChild, this.tooltip, {
      onNode: (node) => this.sendAction("select", { node }),
      onRelation: (relation) => this.toggleRelation(relation),
    })
    // The last drawn value of each result, which stays on screen until its successor arrives.
    this.retained = {}
    this.bindEvents()
    new ResizeObserver(() => this.data && this.renderAttention()).observe(this.elements.attention)
  }

  bindEvents() {
    const clickActions = {
      "reset-mu": ["setting", { name: "mu", value: null }],
      "open-form": ["form"],
      "open-map": ["dialog", { name: "map" }],
      "open-relations": ["page", { page: "relations" }],
      "open-attention": ["page", { page: "edge_attention" }],
      "close-subgraph": ["select", { node: null }],
      pin: ["pin"],
      save: ["dialog", { name: "save" }],
      export: ["dialog", { name: "export" }],
    }
    const { elements } = this
    for (const [id, action] of Object.entries(clickActions)) elements[id].onclick = () => this.sendAction(...action)
    elements["open-case"].onclick = () =>
      this.sendAction("page", { page: "case_study", tab: this.data.selectedNode ? "subgraph" : "cases" })
    elements["previous-run"].onclick = () => this.restoreAdjacentRun(-1)
    elements["next-run"].onclick = () => this.restoreAdjacentRun(1)
    elements.dataset.onchange = ({ target }) => this.sendAction("dataset", { name: target.value })
    elements.method.onchange = ({ target }) => this.sendAction("method", { name: target.value })
    elements.mode.onchange = ({ target }) => this.sendAction("mode", { name: target.value })
    elements["injected-type"].onchange = ({ target }) =>
      this.sendAction("setting", { name: "injected_type", value: target.value || null })
    elements["attention-relation"].onchange = ({ target }) => this.sendAction("view", { name: "relation", value: target.value })
  }

  sendAction(type, parameters = {}) {
    this.actions.push({ client: this.clientId, number: ++this.actionCount, type, ...parameters })
    this.setStateValue("actions", [...this.actions])
    this.renderScreen()
  }

  toggleRelation(relation) {
    this.sendAction("view", { name: "relation", value: relation === this.relation ? "" : relation })
  }

  restoreAdjacentRun(offset) {
    const entry = this.data.history[this.findCurrentRunIndex() + offset]
    if (entry) this.sendAction("restore", { entry: entry.number })
  }

  findCurrentRunIndex() {
    const number = this.actions.findLast((action) => action.type === "restore")?.entry
    return this.data.history.findIndex((entry) => (number ? entry.number === number : entry.isCurrent))
  }

  receiveData(data) {
    const [clientId, number] = data.lastAction
    if (clientId === this.clientId) this.actions = this.actions.filter((action) => action.number > number)
    this.data = data
    if (data.result) {
      const victims = JSON.stringify([data.dataset, data.result.scores.map((score) => [score.name, score.clean])])
      if (victims !== this.retained.victims) this.retained = { victims }
      for (const name of ["result", "victim", "relations", "baseline"]) this.retained[name] = data[name]
      for (const name of ["relationDrops", "cleanAttention", "attackedAttention", "curves"]) {
        this.retained[name] = data[name] ?? this.retained[name]
      }
      this.retained.mu = this.readCurrentMu()
    }
    this.renderScreen()
  }

  // The weights on the sliders, or else the learned ones.
  readCurrentMu() {
    const { controls, relations } = this.data
    const sliders = controls.sliders.filter(({ name }) => name.startsWith(MU_PREFIX))
    if (!sliders.length) return this.retained.relationDrops?.learnedMu
    return relations.map(({ name }) => sliders.find((slider) => slider.name === MU_PREFIX + name)?.value ?? 0)
  }

  renderScreen() {
    const { data, actions, retained } = this
    this.isPending = actions.some((action) => SETTING_ACTIONS.includes(action.type))
    this.isStale = this.isPending || !data.result
    // A selection is drawn at once, before the server has stored it.
    this.victim = actions.findLast((action) => action.victim)?.victim ?? retained.victim
    this.relation = actions.findLast((action) => action.name === "relation")?.value ?? data.relation ?? ""
    this.root.classList.toggle("is-stale", this.isStale)
    this.root.ariaBusy = Boolean(actions.length || data.status?.type === "running")
    for (const button of this.root.querySelectorAll(".needs-result")) button.disabled = this.isStale
    for (const id of ["open-form", "save", "export"]) this.elements[id].hidden = data.isPresenting
    const [term, definition] = METRIC_DEFINITIONS[data.metric]
    this.elements["metric-definition"].replaceChildren(createElement("dfn", {}, term), definition)
    this.renderControls()
    this.renderStatus()
    this.renderHistory()
    if (retained.result) {
      if (!retained.result.overview.victims[this.victim]) this.victim = retained.victim
      this.elements.finding.textContent = retained.result.finding
      this.elements.caption.textContent = retained.result.caption
      this.renderRelations()
      this.renderAttention()
    }
    this.renderScores()
    this.renderOverview()
  }

  renderControls() {
    const { data, elements, isPending } = this
    const { method, mode, sliders = [], heta } = data.controls ?? {}
    for (const input of elements.mode.querySelectorAll("input")) {
      input.disabled = !mode
      if (!isPending) input.checked = input.value === mode
    }
    elements["victim-definition"].textContent = VICTIM_DEFINITIONS[mode ?? "evasion"]
    if (!isPending) {
      renderOptions(elements.dataset, data.datasets.map(({ name, label }) => [name, label]), data.dataset)
      elements.dataset.title = data.datasets.find(({ name }) => name === data.dataset).summary
      renderIfChanged(elements.method, data.methods, () =>
        Object.entries(Object.groupBy(data.methods, ({ family }) => family)).map(([label, methods]) =>
          createElement("optgroup", { label }, ...methods.map((option) => new Option(option.label, option.name))),
        ),
      )
      elements.method.value = method ?? elements.method.value
    }
    elements.method.disabled = !method
    const colors = Object.fromEntries((data.relations ?? []).map(({ name, color }) => [name, color]))
    this.renderSliders(sliders, colors)
    elements.heta.hidden = !heta
    if (!heta) return
    elements["mu-title"].title = heta.muDescription
    elements["reset-mu"].hidden = !heta.hasUserMu
    elements["mu-source"].textContent = heta.hasUserMu ? "" : heta.schedule ? "▲ learned" : "being learned…"
    elements["schedule-note"].textContent = heta.isScheduled ? "μ and β pick each step's relation" : "not ordered by μ and β"
    renderSchedule(elements.schedule, heta.schedule ?? [], colors, this.relation)
    elements["injected-type"].title = heta.injectedTypeDescription
    const typeOptions = [["", "Coin toss, as published"], ...heta.nodeTypes.map((name) => [name, name])]
    if (!isPending) renderOptions(elements["injected-type"], typeOptions, heta.injectedType ?? "")
  }

  renderSliders(sliders, colors) {
    const { data, elements, isPending } = this
    const curves = this.retained.curves ?? {}
    const drops = Object.values(curves.points ?? {}).flatMap((points) => points.flatMap(([, seedDrops]) => seedDrops))
    const dropRange = [Math.floor(Math.min(0, ...drops)), Math.ceil(Math.max(1, ...drops))]
    const controls = sliders.map((slider) => {
      const { name } = slider
      const handlers = {
        onCommit: (value) => this.sendAction("slider", { name, value }),
        onSelect: (relation) => this.toggleRelation(relation),
      }
      if (!this.controls.has(name)) this.controls.set(name, new SliderControl(name, this.tooltip, handlers))
      const control = this.controls.get(name)
      control.updateControl(slider, { isPending, color: colors[control.relation], isSelected: control.relation === this.relation })
      control.drawCurve(curves.points?.[name] ?? [], curves.breakpoints?.[name] ?? [], dropRange)
      control.curve.classList.toggle("is-outdated", !data.curves)
      return control
    })
    for (const [id, isWeight] of [["sliders", false], ["mu-sliders", true]]) {
      const members = controls.filter((control) => Boolean(control.relation) === isWeight)
      renderIfChanged(elements[id], members.map(({ name }) => name), () => members.map(({ element }) => element))
    }
    elements["curve-note"].dataset.fraction = this.isStale ? 0 : (data.curves?.fraction ?? 0)
    renderIfChanged(elements["curve-note"], [curves.estimate, curves.error, curves.note, curves.fraction, dropRange], () => {
      if (curves.estimate) {
        const onclick = () => this.sendAction("curves")
        return [createButton({ className: "needs-result", onclick }, `Compute response curves (about ${curves.estimate})`)]
      }
      if (curves.error || !curves.points) return [curves.error ?? curves.note ?? ""]
      const seedText = curves.fraction < 1 ? `${Math.floor(100 * curves.fraction)}% computed` : `band: ${curves.numSeeds} seeds`
      const tickText = Object.keys(curves.breakpoints).length ? " Ticks: the schedule changes." : ""
      return [`Curves: mean F1 drop, ${dropRange.map((drop) => formatDecimal(drop, 0)).join(" to ")} points; ${seedText}.${tickText}`]
    })
  }

  renderStatus() {
    const { status, error } = this.data
    const { type, text, fraction } = (this.isPending ? null : status) ?? {}
    const element = this.elements.status
    const message = (this.isPending ? "" : error) || text
    element.className = error || type === "error" ? "error" : ""
    const createActionButton = (label, action, className = "") =>
      createButton({ className, onclick: () => this.sendAction(action) }, label)
    renderIfChanged(element, [type, Boolean(message)], () => {
      const label = createElement("span", { className: "message" })
      if (type === "running") return [createActionButton("Cancel", "cancel"), createElement("progress"), label]
      if (type) return [label, createActionButton(type === "error" ? "Try again" : "Start", "start", "primary")]
      return message ? [label] : []
    })
    if (message) element.querySelector(".message").textContent = message
    if (type === "running") element.querySelector("progress").value = fraction
  }

  renderHistory() {
    const { history } = this.data
    const { elements } = this
    const currentIndex = this.findCurrentRunIndex()
    elements["previous-run"].disabled = currentIndex <= 0
    elements["next-run"].disabled = currentIndex === history.length - 1
    elements.pin.textContent = history[currentIndex]?.isPinned ? "Unpin baseline" : "Pin as baseline"
    const previousInputs = elements.history.renderedInputs
    renderIfChanged(elements.history, history, () =>
      history.map(({ number, label, caption, drop, isCurrent, isPinned }) =>
        createButton(
          { ariaCurrent: isCurrent, title: `${label}\n${caption}`, onclick: () => this.sendAction("restore", { entry: number }) },
          createElement("span", { className: "muted" }, `#${number}${isPinned ? " baseline" : ""}`),
          createElement("span", { className: "ellipsis" }, label),
          createElement("b", {}, formatSigned(-drop)),
        ),
      ),
    )
    const chip = elements.history.children[currentIndex]
    if (chip && previousInputs !== elements.history.renderedInputs) {
      elements.history.scrollLeft = chip.offsetLeft + chip.offsetWidth / 2 - elements.history.clientWidth / 2
    }
  }

  renderScores() {
    const { data, elements, victim } = this
    // While the victims are trained, their scores replace the retained ones as they arrive.
    const partialScores = this.isPending ? null : data.partialScores
    const { result, baseline } = partialScores ? { result: { scores: partialScores, warnings: [], mode: data.controls.mode } } : this.retained
    elements.scores.classList.toggle("is-partial", Boolean(partialScores))
    if (!result) return renderIfChanged(elements.scores, null, () => [])
    const predictions = data.selectedNode?.predictions ?? {}
    const inputs = [result.mode, result.scores, result.warnings, baseline, victim, predictions, data.metric, data.detection]
    renderIfChanged(elements.scores, inputs, () => {
      const cards = result.scores.map((score) =>
        createScoreCard(score, {
          baseline,
          prediction: predictions[score.name],
          isSelected: score.name === victim,
          onSelect: () => this.sendAction("select", { victim: score.name }),
        }),
      )
      const onchange = ({ target }) => this.sendAction("view", { name: "metric", value: target.value })
      const select = createElement("select", { ariaLabel: "Score", onchange })
      renderOptions(select, METRIC_OPTIONS, data.metric)
      const auc = data.detection ? formatDecimal(data.detection.auc ?? null, 2) : "…"
      const title = data.detection?.error ?? "How well the best anomaly detector finds the edits: 0.5 is chance, and 1 finds all."
      const detection = createElement("span", { className: "detection muted score-detail", title }, `Detector AUC ${auc}`)
      const hint = createElement("span", { className: "muted score-detail" }, result.mode === "poisoning" ? "clean → poisoned" : "clean → attacked")
      const warnings = result.warnings.length ? [createElement("div", { className: "warnings", role: "alert" }, result.warnings.join(" "))] : []
      return [createElement("div", { className: "score-options" }, select, hint, detection), ...cards, ...warnings]
    })
  }

  renderRelations() {
    const { victim, relation } = this
    const { result, relations, relationDrops, mu } = this.retained
    const { budget, groups } = result.overview
    const budgetUnit = groups.some((group) => group.editType === "injected") ? "Nodes" : "Flips"
    const drops = relationDrops?.drops?.[this.data.metric]
    const scores = result.scores.map(({ name, label, color }) => ({ name, label, color }))
    const inputs = { relations, scores, drops, mu, budget, budgetUnit, victim, relation }
    renderIfChanged(this.elements["relation-table"], [inputs, relationDrops?.error], () => [
      relationDrops?.error ?? createRelationTable({ ...inputs, onSelect: (name) => this.toggleRelation(name) }),
    ])
  }

  renderAttention() {
    const { elements, victim, relation } = this
    const { result, relations, cleanAttention, attackedAttention } = this.retained
    if (!result) return
    const options = [["", "All relations"], ...relations.map(({ name }) => [name, name])]
    renderOptions(elements["attention-relation"], options, relation)
    const fontSize = parseFloat(getComputedStyle(elements.attention).fontSize)
    const size = { width: elements.attention.clientWidth / fontSize, height: elements.attention.clientHeight / fontSize }
    const inputs = {
      scores: result.scores.map(({ name, label, color }) => ({ name, label, color })),
      victim,
      clean: cleanAttention?.similarity?.[relation],
      attacked: attackedAttention?.similarity?.[relation],
      captured: attackedAttention?.captured?.[relation],
      isOutdated: !this.isStale && !this.data.attackedAttention,
    }
    const error = cleanAttention?.error ?? attackedAttention?.error
    renderIfChanged(elements.attention, [inputs, size, error], () => [
      error ? createElement("div", {}, error) : createAttentionChart(inputs, size),
    ])
  }

  renderOverview() {
    const { elements, victim } = this
    const { result } = this.retained
    if (this.data.result) this.selectedNode = this.data.selectedNode
    const node = this.selectedNode
    elements.overview.hidden = elements["overview-legend"].hidden = Boolean(node)
    elements.subgraph.hidden = elements["close-subgraph"].hidden = !node
    if (!result) return
    const victimLabel = result.scores.find(({ name }) => name === victim).label
    elements["overview-title"].textContent = node ? node.name : `The whole attack on ${victimLabel}`
    elements["overview-note"].textContent = node ? node.status : "Click a mark for its subgraph"
    this.renderSubgraph(node, victimLabel)
    if (node) return
    renderIfChanged(elements["overview-legend"], [result.token, victim], () => createOverviewLegend(result.overview, victim))
    this.overview.canvas.ariaLabel = `Test nodes by class: ${[...elements["overview-legend"].children].map((entry) => entry.textContent).join(", ")}`
    this.overview.showOverview(result.token, result.overview, victim, this.relation)
  }

  renderSubgraph(node, victimLabel) {
    const version = JSON.stringify(node?.animation && node.version)
    if (version === this.subgraphVersion) return
    this.player?.pausePlayback()
    this.elements.subgraph.style.visibility = node?.animation ? "" : "hidden"
    if (node?.animation && !window.HetaPlayer) {
      return addEventListener("heta-player-loaded", () => this.renderOverview(), { once: true })
    }
    this.subgraphVersion = version
    if (!node?.animation) return
    this.player ??= new window.HetaPlayer(this.elements.subgraph, { onNode: (key) => this.sendAction("select", { node: key }) })
    this.player.loadAnimation(node.animation, { isCompact: true, victimLabel, description: `The subgraph of ${node.name}` })
  }
}

export default function ({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".explorer")
  root.explorer ??= new Explorer(root)
  root.explorer.setStateValue = setStateValue
  root.explorer.receiveData(data)
}
