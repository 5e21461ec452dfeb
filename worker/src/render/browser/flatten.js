// The page as a visitor sees it: with its shadow trees and the frames of its own origin in their places.
// It is null if there are none. The copy is made in a document with no window, so none of the page's code runs.
(() => {
  const frameOf = node => (/^i?frame$/.test(node.localName) ? node.contentDocument : null);
  const hasContent = frame => frame?.body?.hasChildNodes();
  if (![...document.querySelectorAll('*')].some(node => node.shadowRoot || hasContent(frameOf(node)))) {
    return null;
  }
  const inert = document.implementation.createHTMLDocument();

  const shown = node => {
    if (node.shadowRoot) {
      // Its styles would apply to the whole page.
      return [...node.shadowRoot.childNodes].filter(child => child.localName !== 'style');
    }
    const assigned = node.localName === 'slot' ? node.assignedNodes() : [];
    return assigned.length > 0 ? assigned : node.childNodes;
  };

  const copy = (node, parent) => {
    const name = node.localName;
    if (name === 'noscript') {
      return;
    }
    // A parser takes nothing but frames into a frameset.
    const twin = name === 'frameset' ? inert.createElement('div') : inert.importNode(node, name === 'template');
    parent.append(twin);
    for (const link of node.ownerDocument === document ? [] : ['href', 'src']) {
      if (node.hasAttribute?.(link) && typeof node[link] === 'string') {
        twin.setAttribute(link, node[link]);
      }
    }
    for (const child of shown(node)) {
      copy(child, twin);
    }
    const frame = frameOf(node);
    if (hasContent(frame)) {
      const inside = parent.appendChild(inert.createElement('div'));
      frame.body.childNodes.forEach(child => copy(child, inside));
    }
  };

  const whole = inert.createDocumentFragment();
  copy(document.documentElement, whole);
  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : '';
  return doctype + whole.firstChild.outerHTML;
})();
