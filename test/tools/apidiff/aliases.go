package main

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
)

func isInternal(pkg *types.Package) bool {
	return pkg != nil && slices.Contains(strings.Split(pkg.Path(), "/"), "internal")
}

// publicAPI returns the packages that others can import, as if each alias of an internal type were that type's definition.
func publicAPI(module string, all []*types.Package) *apidiff.Module {
	public := slices.DeleteFunc(slices.Clone(all), isInternal)
	out := &apidiff.Module{Path: module}
	for _, pkg := range public {
		r := rewriter{}
		for _, other := range public {
			r.declare(other, other)
		}
		out.Packages = append(out.Packages, r.copyOf(pkg))
	}
	return out
}

// rewriter has the type that takes the place of another, by the full name of that.
type rewriter map[string]*types.Named

// declare gives home a type for each that pkg defines or has an alias of an internal type for. It returns them with their originals.
func (r rewriter) declare(pkg, home *types.Package) map[*types.Named]*types.Named {
	originals := map[*types.Named]*types.Named{}
	for _, name := range pkg.Scope().Names() {
		declared, isType := pkg.Scope().Lookup(name).(*types.TypeName)
		if !isType || !declared.Exported() {
			continue
		}
		if named, ok := types.Unalias(declared.Type()).(*types.Named); ok && named.TypeParams() == nil && (!declared.IsAlias() || isInternal(named.Obj().Pkg())) {
			r[named.String()] = types.NewNamed(types.NewTypeName(0, home, name, nil), types.NewStruct(nil, nil), nil)
			originals[r[named.String()]] = named
		}
	}
	return originals
}

func (r rewriter) copyOf(pkg *types.Package) *types.Package {
	out := types.NewPackage(pkg.Path(), pkg.Name())
	for named, original := range r.declare(pkg, out) {
		named.SetUnderlying(r.rewrite(original.Underlying()))
		for method := range original.Methods() {
			named.AddMethod(types.NewFunc(0, out, method.Name(), r.signature(method.Signature(), r.variable(method.Signature().Recv()))))
		}
		out.Scope().Insert(named.Obj())
	}
	// Insert leaves a name alone that the scope has.
	for _, name := range pkg.Scope().Names() {
		switch obj := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			out.Scope().Insert(types.NewConst(0, out, name, r.rewrite(obj.Type()), obj.Val()))
		case *types.Var:
			out.Scope().Insert(r.variable(obj))
		case *types.Func:
			out.Scope().Insert(types.NewFunc(0, out, name, r.signature(obj.Signature(), nil)))
		default:
			out.Scope().Insert(obj)
		}
	}
	return out
}

// rewrite leaves interfaces and generic types as they are, so apidiff compares what they mention by its name.
func (r rewriter) rewrite(t types.Type) types.Type {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		if replacement := r[t.String()]; replacement != nil {
			return replacement
		}
	case *types.Pointer:
		return types.NewPointer(r.rewrite(t.Elem()))
	case *types.Slice:
		return types.NewSlice(r.rewrite(t.Elem()))
	case *types.Map:
		return types.NewMap(r.rewrite(t.Key()), r.rewrite(t.Elem()))
	case *types.Signature:
		return r.signature(t, nil)
	case *types.Struct:
		var fields []*types.Var
		for field := range t.Fields() {
			fields = append(fields, types.NewField(0, field.Pkg(), field.Name(), r.rewrite(field.Type()), field.Embedded()))
		}
		return types.NewStruct(fields, nil)
	}
	return t
}

func (r rewriter) variable(v *types.Var) *types.Var {
	return types.NewVar(0, v.Pkg(), v.Name(), r.rewrite(v.Type()))
}

func (r rewriter) signature(s *types.Signature, receiver *types.Var) *types.Signature {
	if s.TypeParams() != nil {
		return s
	}
	tuple := func(t *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range t.Variables() {
			vars = append(vars, r.variable(v))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(receiver, nil, nil, tuple(s.Params()), tuple(s.Results()), s.Variadic())
}
