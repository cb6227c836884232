// Makes the page look like a newer copy of itself, but keeps its elements, and so what someone is doing in them.

// `edited` has the controls whose values are the user's own, and not the server's to set.
export function morph(root, fresh, edited) {
  const named = new Map([...root.querySelectorAll("[id]")].map((element) => [element.id, element]));
  const focused = document.activeElement;

  function twinOf(child, place) {
    if (child.nodeType !== Node.ELEMENT_NODE) return place?.nodeType === child.nodeType ? place : null;
    if (child.id) return named.get(child.id)?.nodeName === child.nodeName ? named.get(child.id) : null;
    const isAlike = (old) => old.nodeName === child.nodeName && !old.id && kindOf(old) === kindOf(child);
    while (place && !isAlike(place)) place = place.nextSibling;
    return place;
  }

  function patch(old, model) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== model.nodeValue) old.nodeValue = model.nodeValue;
      return;
    }
    const isUsers = edited.has(old) || old.type === "file";
    const { value, checked } = isUsers ? old : model;
    for (const name of old.getAttributeNames()) if (!model.hasAttribute(name) && name !== "open") old.removeAttribute(name);
    for (const { name, value } of model.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    let last = null;
    const next = () => (last ? last.nextSibling : old.firstChild);
    for (const child of model.childNodes) {
      const twin = twinOf(child, next()) ?? document.importNode(child);
      if (twin.parentNode !== old) old.insertBefore(twin, next());
      while (next() !== twin) next().remove();
      patch((last = twin), child);
    }
    while (next()) next().remove();
    if (old.type === "checkbox") old.checked = checked;
    else if (old.matches("input:not([type=file]), select, textarea") && old.value !== value) old.value = value;
  }

  patch(root, fresh);
  if (focused !== document.activeElement) (focused.isConnected ? focused : root.querySelector("main")).focus({ preventScroll: true });
}

const kindOf = (element) => element.classList[0];
